"""A history as compressed bytes, which is how snapshots hold it and how it waits in memory until it is used."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Self

import numpy as np
import xxhash

from adbandit._errors import AdbanditError
from consumer.journal.stored import TooNew
from consumer.learner.tables.blob import Blob
from policies.counts.compressed import Arrays, packed, unpacked
from policies.counts.left_out.after_end import NO_END
from policies.counts.left_out.sifted import SiftedHistory
from policies.counts.packing import OWN_ARRAYS, arrays_of
from policies.counts.parts.sales import Sales

LEAST_LARGE_BYTES = 8 << 10  # A large history gets records of its own in a snapshot.


class Fact(IntEnum):
    """What is known of a history without unpacking it. These are wanted of every campaign, or for every order."""

    CURRENCY = 0
    HAS_END = 1
    NEWEST_MS = 2
    HAS_SALES_AFTER_VIEW = 3


def _currency(history: SiftedHistory) -> int:
    sales = history.part(Sales)
    return sales.currency if sales else 0


def _has_sales_after_view(history: SiftedHistory) -> bool:
    parts = (each.part(Sales) for each in (history, *history.apart.values()))
    return any(sales.after_view_by_ad(history.counts.shape[2]).any() for sales in parts if sales)


FACTS: dict[Fact, Callable[[SiftedHistory], int]] = {
    Fact.CURRENCY: _currency,
    Fact.HAS_END: lambda history: history.end != NO_END,
    Fact.NEWEST_MS: lambda history: int(history.latest[-1]),
    Fact.HAS_SALES_AFTER_VIEW: _has_sales_after_view,
}


def facts_of(history: SiftedHistory) -> list[int]:
    return [int(FACTS[fact](history)) for fact in Fact]


def fingerprint(arrays: Arrays) -> int:
    """It differs if anything does that would be packed, and takes a small part of the time that packing does."""
    hasher = xxhash.xxh3_128(repr([(name, array.shape) for name, array in arrays.items()]).encode())
    for array in arrays.values():
        hasher.update(np.ascontiguousarray(array).data)
    return hasher.intdigest()


@dataclass
class PackedHistory:
    """The blob stays as it is while only a few events come. Those are kept beside it, and added on unpacking."""

    blob: Blob
    size: int  # Of the blob.
    layout: int  # A hash of its tables' names.
    facts: list[int]  # By `Fact`, with the later events.
    later: dict[str, bytearray] = field(default_factory=dict)  # By the kind of queue that they came from.

    @classmethod
    def of(cls, history: SiftedHistory) -> Self:
        arrays = arrays_of(history)
        data, layout = packed(arrays), xxhash.xxh32_intdigest(" ".join(arrays).encode())
        return cls(Blob.of(data), len(data), layout, facts_of(history))

    @property
    def is_large(self) -> bool:
        return self.size >= LEAST_LARGE_BYTES

    def has_room_for(self, event_bytes: int) -> bool:
        """The room differs by the hash, so that campaigns with the same traffic are not all packed anew at once."""
        share = (8 + int(self.blob.digest[0], 16)) / 128
        return self.is_large and sum(map(len, self.later.values())) + event_bytes <= share * self.size

    def unpack(self) -> SiftedHistory:
        """Without the later events."""
        arrays = unpacked(self.blob.read())
        last_click_ms, level = arrays.pop("scalars").tolist()
        starts, counts, delays, latest = (arrays.pop(name) for name in OWN_ARRAYS)
        history = SiftedHistory(starts, counts, delays, latest, last_click_ms, level)
        try:
            history.take_tables(arrays)
        except ValueError as error:
            raise AdbanditError(f"A snapshot {TooNew(str(error))}.") from None
        return history
