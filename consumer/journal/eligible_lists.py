"""The lists of eligible ads that a record's rows refer to. A row has a hash of its list, and a list hashes of names."""

import struct
from collections.abc import Mapping
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

UNLISTED = 1  # In place of a list's hash: ads were missing, and the list was too long to keep.
COUNT = struct.Struct("<I")
BYTES_PER_LIST = 8 + 2  # Its hash and its length, besides its ads.

AdHashes = NDArray[np.uint32]
Places = NDArray[np.intp]


def ad_hash(ad: str) -> int:
    return xxh3_64_intdigest(ad.encode(errors="surrogatepass")) & 0xFFFFFFFF


def packed(ad_hashes: set[int]) -> tuple[int, bytes]:
    """A list's hash, and its ads as they are stored."""
    ads = struct.pack(f"<{len(ad_hashes)}I", *sorted(ad_hashes))
    return max(xxh3_64_intdigest(ads), UNLISTED + 1), ads


class EligibleLists:
    def __init__(self, hashes: NDArray[np.uint64], lengths: NDArray[np.uint16], ads: AdHashes) -> None:
        """The hashes rise, and so do the ads of each list."""
        self.hashes, self.lengths, self._ads = hashes, lengths, ads

    @classmethod
    def used_by(cls, column: NDArray[np.uint64], book: Mapping[int, bytes]) -> Self:
        hashes = np.unique(column[column > UNLISTED])
        lists = [book[each] for each in hashes.tolist()]
        lengths = np.array([len(each) // 4 for each in lists], np.uint16)
        return cls(hashes, lengths, np.frombuffer(b"".join(lists), np.uint32))

    def encode(self) -> bytes:
        return b"".join(
            [COUNT.pack(len(self.hashes)), *(each.tobytes() for each in (self.hashes, self.lengths, self._ads))]
        )

    @classmethod
    def decode(cls, value: bytes, start: int) -> tuple[Self, int]:
        """Returns where they end too."""
        [count] = COUNT.unpack_from(value, start)
        hashes = np.frombuffer(value, np.uint64, count, start + COUNT.size)
        lengths = np.frombuffer(value, np.uint16, count, start + COUNT.size + hashes.nbytes)
        ads_at = start + COUNT.size + count * BYTES_PER_LIST
        ads = np.frombuffer(value, np.uint32, int(lengths.sum(dtype=np.int64)), ads_at)
        return cls(hashes, lengths, ads), ads_at + ads.nbytes

    def hold(self, lists: Places, ads: AdHashes) -> NDArray[np.bool_]:
        """Whether each of these lists has each of these ads. The two are broadcast together."""
        wanted = lists << 32 | ads
        return self._members.take(self._members.searchsorted(wanted), mode="clip") == wanted

    @cached_property
    def _members(self) -> NDArray[np.int64]:
        return np.arange(len(self.lengths)).repeat(self.lengths) << 32 | self._ads
