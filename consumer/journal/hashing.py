"""How names become the 64-bit numbers in the journal. Part of the stored format.

A target names what a row is about: a campaign for a click, an ad of a campaign for an impression. Its low
16 bits depend on the campaign alone and choose the shard.
"""

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from consumer.journal.rows import Rows, Value, goes_everywhere

ROUTE_MASK = 0xFFFF

Hashes = NDArray[np.uint64]


def campaign_target(campaign: str) -> int:
    return xxh3_64_intdigest(campaign.encode(errors="surrogatepass"))


def ad_target(campaign: str, ad: str) -> int:
    seed = campaign_target(campaign)
    return xxh3_64_intdigest(ad.encode(), seed) & ~ROUTE_MASK | seed & ROUTE_MASK


def shard_of(campaign: str, shards: int) -> int:
    return (campaign_target(campaign) & ROUTE_MASK) % shards


def for_shard(rows: Rows, number: int, shards: int) -> NDArray[np.bool_]:
    return ((rows["target"] & ROUTE_MASK) % shards == number) | goes_everywhere(rows)


def aliases(ids: list[str]) -> Hashes:
    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, ids)), np.uint64, len(ids))


def keys_and_targets(ids: list[str], campaigns: list[str] | None, ads: list[str] | None) -> tuple[Hashes, Hashes]:
    """For many impressions or, without ads, clicks. A key identifies an impression."""
    if campaigns is None:
        return aliases(ids), np.zeros(len(ids), np.uint64)
    seeds = list(map(xxh3_64_intdigest, map(str.encode, campaigns)))

    def seeded(texts: list[str]) -> Hashes:
        return np.fromiter(map(xxh3_64_intdigest, map(str.encode, texts), seeds), np.uint64, len(texts))

    targets, route = np.array(seeds, np.uint64), np.uint64(ROUTE_MASK)
    return seeded(ids), targets if ads is None else seeded(ads) & ~route | targets & route


def value_hash(feature: str, value: Value) -> int:
    if isinstance(value, int):
        return value
    return xxh3_64_intdigest(f"{feature}\0{value}".encode()) or 1


def currency_code(letters: str | None) -> int:
    """Of three capitals. It is 0 only for none."""
    return int(letters, 36) if letters else 0


def currency_letters(code: int) -> str | None:
    return np.base_repr(code, 36) if code else None
