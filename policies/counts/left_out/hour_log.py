"""What each hour has added to a history, in full, so that the hour can be taken out again.

Nothing reads it until then, so it is a run of compressed chunks. New events are only appended. Once there are many,
those of each busy hour are summed into a history of that hour alone, whose size does not grow with the traffic. The
events of quiet hours take less room as they are.

How the chunks are cut depends on the batches in which events came. What they add up to does not.
"""

from array import array
from collections.abc import Callable, Iterable, Iterator
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np
from xxhash import xxh3_64_intdigest

from policies.counts.batch import Batch, joined
from policies.counts.compressed import packed, unpacked
from policies.counts.evidence import TICK_MS, Counts, Flags
from policies.counts.history import History
from policies.counts.packing import arrays_of, history_from
from policies.counts.periods import Periods
from policies.counts.zone import HOUR_MS, Zone

MOST_NEW_CHUNKS, MOST_OPEN_EVENTS = 64, 16_384
LEAST_SUMMED_EVENTS = 256  # Of one hour.
AGED_MS = 8 * HOUR_MS
MOST_EMPTY_COLUMNS = 64  # In a sum. With more, only the ads that have events get one.

Choose = Callable[[Counts], Flags]  # Takes the starts of hours.


class Kind(IntEnum):
    NEW = 0
    OPEN = 1  # Several new ones, joined.
    QUIET = 2  # Events that are not going to be summed.
    SUMMED = 3
    AGED = 4  # Summed, and its short periods have since been merged.


class Chunk(NamedTuple):
    kind: int
    sign: int  # -1 in the difference of two histories.
    first_ms: int  # The starts of its first and its last hour.
    last_ms: int
    events: int
    data: bytes

    @classmethod
    def of_batch(cls, kind: Kind, batch: Batch, sign: int = 1) -> "Chunk":
        shown_ms = batch.columns["shown_ms"]
        first_ms, last_ms = batch.zone.hour_starts_ms(np.array([shown_ms.min(), shown_ms.max()])).tolist()
        arrays = batch.columns | {
            "shown_ms": (shown_ms - first_ms) // TICK_MS,
            "zone": np.frombuffer(batch.zone.name.encode(), np.uint8),
            "missing_ads": np.array(batch.missing_ads, np.int64),
        }
        return cls(kind, sign, first_ms, last_ms, batch.size, packed(arrays))

    @classmethod
    def of_hour(cls, hour_ms: int, history: History) -> "Chunk":
        return cls(Kind.SUMMED, 1, hour_ms, hour_ms, 0, packed(arrays_of(history)))

    def batch(self) -> Batch:
        columns = unpacked(self.data)
        zone, missing_ads = Zone(columns.pop("zone").tobytes().decode()), tuple(columns.pop("missing_ads").tolist())
        columns["shown_ms"] = self.first_ms + columns["shown_ms"] * TICK_MS
        return Batch(columns, zone, missing_ads)

    def history(self, periods: Periods) -> History:
        """Without its sign."""
        return history_from(unpacked(self.data)) if self.kind >= Kind.SUMMED else _summed([self.batch()], periods)

    def by_hour(self, periods: Periods) -> dict[int, History]:
        """The same for each of its hours, by their starts."""
        if self.kind >= Kind.SUMMED:
            return {self.first_ms: self.history(periods)}
        batch = self.batch()
        hours_ms = batch.hours_ms
        return {hour_ms: _summed([batch.pick(hours_ms == hour_ms)], periods) for hour_ms in set(hours_ms.tolist())}


COLUMNS = len(Chunk._fields)  # In the index, the size of the data stands for it.


class HourLog:
    """`periods` is always that of the history which it belongs to. Sums are kept no finer than those."""

    def __init__(self, chunks: Iterable[Chunk] = ()) -> None:
        self._set(chunks)

    def __bool__(self) -> bool:
        return bool(self._index)

    def __iter__(self) -> Iterator[Chunk]:
        data, start = memoryview(self._data), 0
        for kind, sign, first_ms, last_ms, events, size in self._table().tolist():
            yield Chunk(kind, sign, first_ms, last_ms, events, bytes(data[start : start + size]))
            start += size

    @property
    def first_hour_ms(self) -> int | None:
        return min(self._index[Chunk._fields.index("first_ms") :: COLUMNS], default=None)

    def add(self, batch: Batch, periods: Periods, oldest_ms: int) -> None:
        """Hours that start before `oldest_ms` may be dropped."""
        if self._new_chunks < MOST_NEW_CHUNKS and self._open_events + batch.size < MOST_OPEN_EVENTS:
            self._append(Chunk.of_batch(Kind.NEW, batch))
            return
        batch = batch._replace(columns=batch.columns | {"shown_ms": batch.columns["shown_ms"] // TICK_MS * TICK_MS})
        chunks = [chunk for chunk in self if chunk.last_ms >= oldest_ms]
        batches = joined([*(chunk.batch() for chunk in chunks if chunk.kind <= Kind.OPEN), batch])
        chunks = [chunk for chunk in chunks if chunk.kind > Kind.OPEN]
        if sum(each.size for each in batches) < MOST_OPEN_EVENTS:
            self._set([*chunks, *(Chunk.of_batch(Kind.OPEN, each) for each in batches)])
        else:
            self._set(_closed(chunks, batches, periods, oldest_ms))

    def take(self, choose: Choose) -> "HourLog":
        """Removes those hours, and returns them."""
        kept, taken = list[Chunk](), list[Chunk]()
        for chunk in self:
            if chunk.first_ms == chunk.last_ms:
                (taken if choose(np.array([chunk.first_ms]))[0] else kept).append(chunk)
                continue
            batch = chunk.batch()
            chosen = choose(batch.hours_ms)
            for chunks, belongs in ((taken, chosen), (kept, ~chosen)):
                if belongs.all():
                    chunks.append(chunk)
                elif belongs.any():
                    chunks.append(Chunk.of_batch(Kind(chunk.kind), batch.pick(belongs), chunk.sign))
        self._set(kept)
        return HourLog(taken)

    def plus(self, other: "HourLog", sign: int = 1) -> "HourLog":
        def signed(chunk: Chunk) -> Chunk:
            return chunk if sign > 0 else chunk._replace(kind=max(chunk.kind, Kind.QUIET), sign=-chunk.sign)

        return HourLog([*self, *map(signed, other)])

    def total(self, periods: Periods) -> History:
        """Its clock is that of its newest event. One that waited for several would depend on the chunks."""
        total = History.empty_at(periods)
        for chunk in self:
            total = total.plus(chunk.history(periods), chunk.sign)
        return total.plus(History.empty_at(periods._replace(now_ms=int(total.latest[-1]))))

    def rewrite(self, change: Callable[[History], History], periods: Periods) -> None:
        """For when ads or codes change their places. Every hour is summed first."""
        by_hour: dict[int, History] = {}
        for chunk in self:
            for hour_ms, piece in chunk.by_hour(periods).items():
                is_alone = hour_ms not in by_hour and chunk.sign > 0
                by_hour[hour_ms] = piece if is_alone else by_hour.get(hour_ms, History()).plus(piece, chunk.sign)
        self._set([Chunk.of_hour(hour_ms, change(history)) for hour_ms, history in sorted(by_hour.items())])

    def saved(self) -> dict[str, Counts]:
        data = np.frombuffer(self._data + bytes(-len(self._data) % 8), np.int64)
        return {"index": self._table(), "data": data, "checksum": np.array([self._checksum()])}

    @classmethod
    def from_saved(cls, index: Counts, data: Counts, checksum: Counts) -> Self:
        """Raises ValueError if they are damaged, which would otherwise show only when an hour is taken out."""
        log, index = cls(), index.reshape(-1, COLUMNS)
        log._index, log._data = array("q", index.tobytes()), bytearray(data.view(np.uint8)[: index[:, -1].sum()])
        if [log._checksum()] != checksum.tolist():
            raise ValueError("a log of its hours that is not whole")
        kinds, events = (index[:, Chunk._fields.index(name)] for name in ("kind", "events"))
        log._new_chunks, log._open_events = int((kinds == Kind.NEW).sum()), int(events[kinds <= Kind.OPEN].sum())
        return log

    def _checksum(self) -> int:
        return (xxh3_64_intdigest(self._index) ^ xxh3_64_intdigest(self._data)) >> 1

    def _table(self) -> Counts:
        return np.array(self._index, np.int64).reshape(-1, COLUMNS)

    def _set(self, chunks: Iterable[Chunk]) -> None:
        self._index, self._data = array("q"), bytearray()
        self._new_chunks = self._open_events = 0
        for chunk in chunks:
            self._append(chunk)

    def _append(self, chunk: Chunk) -> None:
        self._index.extend((*chunk[:-1], len(chunk.data)))
        self._data += chunk.data
        self._new_chunks += chunk.kind == Kind.NEW
        self._open_events += chunk.events if chunk.kind <= Kind.OPEN else 0


def _closed(chunks: list[Chunk], batches: list[Batch], periods: Periods, oldest_ms: int) -> Iterator[Chunk]:
    """The chunks, with those events summed or put away."""
    hours_ms = [batch.hours_ms for batch in batches]
    distinct, events = np.unique(np.concatenate(hours_ms), return_counts=True)
    is_busy, is_wanted = events >= LEAST_SUMMED_EVENTS, distinct >= oldest_ms

    def picked(chosen_ms: Counts) -> list[Batch]:
        found = ((batch, np.isin(starts_ms, chosen_ms)) for batch, starts_ms in zip(batches, hours_ms, strict=True))
        return [batch if chosen.all() else batch.pick(chosen) for batch, chosen in found if chosen.any()]

    sums = {hour: _summed(picked(np.array([hour])), periods) for hour in distinct[is_busy & is_wanted].tolist()}
    for chunk in chunks:
        if chunk.kind >= Kind.SUMMED and chunk.first_ms in sums:
            sums[chunk.first_ms] = sums[chunk.first_ms].plus(chunk.history(periods), chunk.sign)
        elif chunk.kind == Kind.SUMMED and chunk.first_ms < periods.now_ms - AGED_MS:
            aged = chunk.history(periods).plus(History.empty_at(periods))
            yield chunk._replace(kind=Kind.AGED, data=packed(arrays_of(aged)))
        else:
            yield chunk
    yield from (Chunk.of_hour(hour_ms, history) for hour_ms, history in sums.items())
    yield from (Chunk.of_batch(Kind.QUIET, batch) for batch in picked(distinct[~is_busy & is_wanted]))


def _summed(batches: list[Batch], periods: Periods) -> History:
    history = History.empty_at(periods)
    if batches:
        has_events = np.bincount(np.concatenate([batch.every_ad for batch in batches])) > 0
        if np.count_nonzero(~has_events) > MOST_EMPTY_COLUMNS:
            history.keep_columns(np.flatnonzero(has_events), len(has_events))
    for batch in batches:
        batch.add_to(history)
    return history
