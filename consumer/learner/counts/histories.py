"""The history of each campaign in a shard.

Adding to a history costs too much to do for every campaign in every journal record. Events therefore queue up
and are added when the history is next read, which gives the same result.

A history stays packed until it is used, and can be put away again. Callers change the histories that they are given
without saying so. A fingerprint therefore tells whether the packed form still holds.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from consumer.journal.rows import Rows
from consumer.learner.counts.packed_history import FACTS, Fact, PackedHistory, facts_of, fingerprint
from consumer.learner.counts.restricted import RestrictedAds
from consumer.learner.tables.blob import Blob
from consumer.learner.tables.columns import Arrays, Flags, Indices, Keys
from consumer.learner.tables.renumbering import Renumbering
from consumer.learner.tables.state_part import Saved, StatePart
from policies.counts.evidence import Counts, Floats
from policies.counts.left_out.sifted import SiftedHistory
from policies.counts.orders import Orders
from policies.counts.packing import arrays_of
from policies.counts.parts.part import Codes
from policies.counts.parts.segments import PLACES
from policies.counts.tags import Tags

EVENT = np.dtype([("ad", "<i4"), ("delay_s", "<f4"), ("shown_ms", "<i8"), ("tag", "<u2")])
# By the prefix of their arrays in a snapshot. Events pay only for the fields that some of them have.
WITH_CONTEXT = np.dtype([*EVENT.descr, ("codes", "u1", PLACES)])
QUEUES = {"": EVENT, "context_": WITH_CONTEXT, "restricted_": np.dtype([*WITH_CONTEXT.descr, ("mask", "<u8")])}
QUEUES |= {f"drawn_{kind}": np.dtype([*dtype.descr, ("chance", "<f4")]) for kind, dtype in QUEUES.items()}
ORDER = [("delay_ms", "<i8"), ("micros", "<i8"), ("group", "u1"), ("marks", "u1")]
QUEUES["order_"] = np.dtype([*QUEUES["restricted_"].descr, *ORDER])
# A queue is added to its history unasked once it has its share of this, and at least the least.
QUEUED_BYTES, LEAST_QUEUED_BYTES = 1 << 20, 16 << 10


class Shown(NamedTuple):
    """What is known of some impressions, which their clicks are counted by too."""

    slots: Indices
    times_ms: Counts
    tags: Tags | None
    codes: Codes | None
    masks: Keys | None  # Of the ads that were not eligible; see restricted.py.

    def pick(self, chosen: Flags) -> "Shown":
        tags = None if self.tags is None else self.tags[chosen]
        codes = None if self.codes is None else self.codes[chosen]
        masks = None if self.masks is None else self.masks[chosen]
        return Shown(self.slots[chosen], self.times_ms[chosen], tags, codes, masks)


def _kind_of_queue(shown: Shown, with_chances: bool) -> str:
    """The one of QUEUES with the fewest fields that can hold these impressions or clicks."""
    prefix = "drawn_" if with_chances else ""
    if shown.masks is not None:
        return f"{prefix}restricted_"
    if shown.codes is not None:
        return f"{prefix}context_"
    return prefix


def _events(kind: str, ads: Counts, shown: Shown) -> Rows:
    events = np.zeros(len(ads), QUEUES[kind])
    events["ad"], events["shown_ms"] = ads, shown.times_ms
    for name, column in (("tag", shown.tags), ("codes", shown.codes), ("mask", shown.masks)):
        if column is not None:
            events[name] = column
    return events


class Histories(StatePart):
    def __init__(self, restricted: RestrictedAds) -> None:
        self._restricted = restricted
        self._histories: dict[int, SiftedHistory] = {}  # Those that are unpacked.
        self._packed: dict[int, PackedHistory] = {}  # One that is also unpacked may be outdated.
        self._fingerprints: dict[int, int] = {}  # Of those that are both, from when the two last agreed.
        self._used: set[int] = set()  # Since `put_away_idle` was last called.
        self._used_before: set[int] = set()  # Between that call and the one before.
        self._used_once: set[int] = set()  # Large ones that were unpacked for the first time in that long.
        self._queued: dict[str, dict[int, bytearray]] = {name: defaultdict(bytearray) for name in QUEUES}

    def add(
        self, campaigns: Indices, ads: Counts, shown: Shown, delays_ms: Counts | int, chances: Floats | None
    ) -> tuple[Indices, Counts]:
        """Returns the campaigns that it touched, and the number of events of each."""
        kind = _kind_of_queue(shown, with_chances=chances is not None)
        events = _events(kind, ads, shown)
        events["delay_s"] = delays_ms / 1000
        if chances is not None:
            events["chance"] = chances
        return self._queue(kind, campaigns, events)

    def add_orders(
        self, campaigns: Indices, ads: Counts, shown: Shown, delays_ms: Counts, orders: Orders, aside: int | None
    ) -> None:
        """`aside` is the number of a history that is set aside. They are then all of one campaign."""
        events = _events("order_", ads, shown)
        events["delay_ms"], events["micros"], events["group"] = delays_ms, orders.micros, orders.groups
        events["marks"] = 0 if orders.marks is None else orders.marks
        if aside is None:
            self._queue("order_", campaigns, events)
        elif len(events):
            self._add_to(self.as_last_added(aside), int(campaigns[0]), events)

    def _queue(self, kind: str, campaigns: Indices, events: Rows) -> tuple[Indices, Counts]:
        queued = self._queued[kind]
        # numpy sorts integers of up to 16 bits by radix, which is linear.
        order = campaigns.astype(np.min_scalar_type(campaigns.max(initial=0))).argsort(kind="stable")
        data = events.take(order).tobytes()
        sizes = np.bincount(campaigns)
        touched = np.flatnonzero(sizes)
        start, limit = 0, max(LEAST_QUEUED_BYTES, QUEUED_BYTES // max(len(sizes), 1)) * (3 if kind else 1)
        for number, end in zip(touched.tolist(), (sizes[touched].cumsum() * events.itemsize).tolist(), strict=True):
            queue = queued[number]
            queue += data[start:end]
            start = end
            if len(queue) > limit and self._is_at_hand(number):
                self._add_queues(number, [kind])
        return touched, sizes[touched]

    def of(self, number: int) -> SiftedHistory:
        kinds = [kind for kind, queued in self._queued.items() if number in queued]
        if kinds:
            self._add_queues(number, kinds)
        return self.as_last_added(number)

    def _add_queues(self, number: int, kinds: list[str]) -> None:
        """If they are few, the packed form stays, and keeps them beside it."""
        was_put_away = number not in self._histories  # Then nobody can have changed it.
        history = self.as_last_added(number)
        queues = {kind: self._queued[kind].pop(number) for kind in kinds}
        stays_packed = self._fit_beside_packed(number, queues) and (was_put_away or self._is_as_packed(number))
        for kind, queue in queues.items():
            self._add_to(history, number, np.frombuffer(queue, QUEUES[kind]))
        if not stays_packed:
            self._drop_packed(number)
            return
        for kind, queue in queues.items():
            self._packed[number].later.setdefault(kind, bytearray()).extend(queue)
        self._note_as_packed(number)

    def _fit_beside_packed(self, number: int, queues: Mapping[str, bytearray]) -> bool:
        """Events with masks never do, since the meaning of those changes with time."""
        packed = self._packed.get(number)
        if not packed or not packed.has_room_for(sum(map(len, queues.values()))):
            return False
        runs = (np.frombuffer(queue, QUEUES[kind]) for kind, queue in queues.items())
        return not any("mask" in (events.dtype.names or ()) and events["mask"].any() for events in runs)

    def _add_to(self, history: SiftedHistory, campaign: int, events: Rows) -> None:
        given = {name: events[name] for name in events.dtype.names or ()}
        ads, shown_ms = given["ad"].astype(np.int64), given["shown_ms"]
        known = given["tag"], given.get("codes"), self._restricted.missing(campaign, given.get("mask"))
        if "micros" in given:
            orders = Orders(given["micros"], given["group"].astype(np.int64), given["marks"])
            history.add_orders(ads, shown_ms, given["delay_ms"], orders, *known)
        else:
            delays_ms = np.rint(given["delay_s"].astype(np.float64) * 1000).astype(np.int64)
            history.add(ads, shown_ms, delays_ms, None, *known, given.get("chance"))

    def as_last_added(self, number: int) -> SiftedHistory:
        """Without the events that are queued, for what does not depend on them."""
        if number not in self._histories:
            self._unpack(number)
        self._used.add(number)
        return self._histories[number]

    def fact(self, number: int, fact: Fact) -> int:
        """Of the history as last added, which stays packed."""
        if number in self._histories:
            return FACTS[fact](self._histories[number])
        return self._packed[number].facts[fact] if number in self._packed else 0

    def replace(self, number: int, history: SiftedHistory) -> None:
        for queued in self._queued.values():
            queued.pop(number, None)
        self._drop_packed(number)
        self._histories[number] = history

    def keep_set_aside(self, changes: set[int]) -> None:
        """A negative number holds the counts that a change set aside. Those of other changes go."""
        for number in [number for number in self._numbers() if number < 0 and -number not in changes]:
            self._histories.pop(number, None)
            self._drop_packed(number)

    def put_away(self, number: int) -> None:
        """Nobody may change the history afterwards through a reference from before."""
        if number in self._histories:
            self._pack(number)
            del self._histories[number], self._fingerprints[number]

    @contextmanager
    def left_as_found(self, number: int) -> Iterator[None]:
        """For going through many histories, without having them all unpacked at the end."""
        was_put_away = number in self._packed and number not in self._histories
        yield
        if was_put_away:
            self.put_away(number)

    def put_away_idle(self) -> None:
        """Those that have not been used since the last call."""
        for number in self._histories.keys() - self._used:
            self.put_away(number)
        self._used_before, self._used = self._used, set()

    def put_away_used_once(self) -> None:
        """A first round of weights reads every history. Only those that are wanted again stay unpacked."""
        while self._used_once:
            self.put_away(self._used_once.pop())

    def _numbers(self) -> set[int]:
        return self._histories.keys() | self._packed.keys()

    def _is_at_hand(self, number: int) -> bool:
        return number not in self._packed or self._packed[number].blob.is_at_hand

    def _unpack(self, number: int) -> None:
        packed = self._packed.get(number)
        if not packed:
            self._histories[number] = SiftedHistory()
            return
        history = packed.unpack()
        for kind, events in packed.later.items():
            self._add_to(history, number, np.frombuffer(bytes(events), QUEUES[kind]))
        self._histories[number] = history
        self._note_as_packed(number)
        if packed.is_large and number not in self._used and number not in self._used_before:
            self._used_once.add(number)

    def _pack(self, number: int) -> None:
        """Brings the packed form of an unpacked history up to date."""
        if not self._is_as_packed(number):
            self._packed[number] = PackedHistory.of(self._histories[number])
            self._note_as_packed(number)
        elif self._packed[number].later:
            self._packed[number].facts = facts_of(self._histories[number])

    def _is_as_packed(self, number: int) -> bool:
        return number in self._packed and self._fingerprints[number] == fingerprint(arrays_of(self._histories[number]))

    def _note_as_packed(self, number: int) -> None:
        self._fingerprints[number] = fingerprint(arrays_of(self._histories[number]))

    def _drop_packed(self, number: int) -> None:
        self._packed.pop(number, None)
        self._fingerprints.pop(number, None)

    def renumber(self, renumbering: Renumbering) -> None:
        self._histories, self._packed = renumbering.of_keys(self._histories), renumbering.of_keys(self._packed)
        self._fingerprints = renumbering.of_keys(self._fingerprints)
        self._used, self._used_before, self._used_once = set(self._histories), set(), set()
        for kind, queued in self._queued.items():
            self._queued[kind] = defaultdict(bytearray, renumbering.of_keys(queued))

    def save(self) -> Saved:
        for number in self._histories:
            self._pack(number)
        packed = dict(sorted(self._packed.items()))
        small = b"".join(each.blob.read() for each in packed.values() if not each.is_large)
        arrays = {
            "numbers": np.array(list(packed), np.int64),
            "sizes": np.array([each.size for each in packed.values()], np.int64),
            "is_large": np.array([each.is_large for each in packed.values()], np.bool_),
            "layouts": np.array([each.layout for each in packed.values()], np.int64),
            "small": np.frombuffer(small, np.uint8),
        }
        for fact in Fact:
            arrays[fact.name.lower()] = np.array([each.facts[fact] for each in packed.values()], np.int64)
        for kind, queued in self._queued.items():
            later = {number: each.later[kind] for number, each in packed.items() if kind in each.later}
            arrays |= _saved_queues(kind, queued) | _saved_queues(f"later_{kind}", later)
        return Saved(arrays=arrays, blobs=[each.blob for each in packed.values() if each.is_large])

    def load(self, saved: Saved) -> None:
        arrays = saved.arrays
        self._packed = dict(_packed_in(saved))
        for kind, queued in self._queued.items():
            queued.update(_queues_in(arrays, kind))
            for number, events in _queues_in(arrays, f"later_{kind}"):
                self._packed[number].later[kind] = events
        # A table that this release does not know must stop it now, and not when its campaign is next used.
        for example in {each.layout: each for each in self._packed.values() if each.blob.is_at_hand}.values():
            example.unpack()


def _packed_in(saved: Saved) -> Iterator[tuple[int, PackedHistory]]:
    arrays, large, start = saved.arrays, iter(saved.blobs), 0
    numbers, sizes, is_large, layouts = (arrays[name].tolist() for name in ("numbers", "sizes", "is_large", "layouts"))
    facts = np.array([arrays[fact.name.lower()] for fact in Fact]).T.tolist()
    for at, (number, size) in enumerate(zip(numbers, sizes, strict=True)):
        if is_large[at]:
            blob = next(large)
        else:
            blob = Blob.of(arrays["small"][start : start + size].tobytes())
            start += size
        if facts:
            yield number, PackedHistory(blob, size, layouts[at], facts[at])
        else:  # From an earlier format.
            yield number, PackedHistory.of(PackedHistory(blob, size, 0, []).unpack())


def _saved_queues(prefix: str, queues: Mapping[int, bytearray]) -> Arrays:
    sizes = [(number, len(queue)) for number, queue in queues.items()]
    return {
        f"{prefix}queue_sizes": np.array(sizes, np.int64).ravel(),
        f"{prefix}queues": np.frombuffer(b"".join(queues.values()), np.uint8),
    }


def _queues_in(arrays: Arrays, prefix: str) -> Iterator[tuple[int, bytearray]]:
    queues = arrays[f"{prefix}queues"]
    for number, size in arrays[f"{prefix}queue_sizes"].reshape(-1, 2).tolist():
        yield number, bytearray(queues[:size])
        queues = queues[size:]
