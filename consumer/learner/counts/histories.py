"""The history of each campaign in a shard.

Adding to a history costs too much to do for every campaign in every journal record. Events therefore queue up
and are added when the history is next read, which gives the same result.
"""

import json
import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from pydantic_core import to_json

from adbandit._errors import AdbanditError
from consumer.journal.rows import Rows
from consumer.journal.stored import TooNew
from consumer.learner.counts.restricted import RestrictedAds
from consumer.learner.tables.columns import Flags, Indices, Keys
from consumer.learner.tables.renumbering import Renumbering
from consumer.learner.tables.state_part import Saved, StatePart
from policies.counts.delays import DELAY_SPANS_MS
from policies.counts.evidence import Counts, Floats
from policies.counts.history import CLOCK_QUORUM
from policies.counts.orders import Orders
from policies.counts.parts.part import Codes
from policies.counts.parts.segments import PLACES
from policies.counts.sifted import SiftedHistory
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
        self._histories: dict[int, SiftedHistory] = defaultdict(SiftedHistory)
        self._queued: dict[str, dict[int, bytearray]] = {name: defaultdict(bytearray) for name in QUEUES}

    def add(
        self, campaigns: Indices, ads: Counts, shown: Shown, delays_ms: Counts | int, chances: Floats | None
    ) -> tuple[Indices, Counts]:
        """Returns the campaigns that it touched, and the number of events of each."""
        kind = "restricted_" if shown.masks is not None else "" if shown.codes is None else "context_"
        kind = kind if chances is None else f"drawn_{kind}"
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
            self._add_to(self._histories[aside], int(campaigns[0]), events)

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
            if len(queue) > limit:
                self._add_to(self._histories[number], number, np.frombuffer(queued.pop(number), events.dtype))
        return touched, sizes[touched]

    def of(self, number: int) -> SiftedHistory:
        history = self._histories[number]
        for kind, queued in self._queued.items():
            if queue := queued.pop(number, None):
                self._add_to(history, number, np.frombuffer(queue, QUEUES[kind]))
        return history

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
        return self._histories[number]

    def replace(self, number: int, history: SiftedHistory) -> None:
        for queued in self._queued.values():
            queued.pop(number, None)
        self._histories[number] = history

    def keep_set_aside(self, changes: set[int]) -> None:
        """A negative number holds the counts that a change set aside. Those of other changes go."""
        for number in [number for number in self._histories if number < 0 and -number not in changes]:
            del self._histories[number]

    def renumber(self, renumbering: Renumbering) -> None:
        self._histories = defaultdict(SiftedHistory, renumbering.of_keys(self._histories))
        for kind, queued in self._queued.items():
            self._queued[kind] = defaultdict(bytearray, renumbering.of_keys(queued))

    def save(self) -> Saved:
        histories, none = self._histories.values(), np.zeros(0, np.int64)
        tables = [(number, *each) for number, history in self._histories.items() for each in history.tables().items()]
        contents = [(number, name, table.shape) for number, name, table in tables]
        arrays = {
            "table_contents": np.frombuffer(to_json(contents) if contents else b"", np.uint8),
            "table_values": np.concatenate([none, *(table.ravel() for *_, table in tables)]),
            "shapes": np.array(
                [(n, h.last_click_ms, h.level, *h.counts.shape[::2]) for n, h in self._histories.items()], np.int64
            ).ravel(),
            "values": np.concatenate(
                [none, *(a for h in histories for a in (h.delays, h.latest, h.starts, h.counts.ravel()))]
            ),
        }
        for kind, queued in self._queued.items():
            sizes = [(number, len(queue)) for number, queue in queued.items()]
            arrays[f"{kind}queue_sizes"] = np.array(sizes, np.int64).ravel()
            arrays[f"{kind}queues"] = np.frombuffer(b"".join(queued.values()), np.uint8)
        return Saved(arrays=arrays)

    def load(self, saved: Saved) -> None:
        arrays = saved.arrays
        values = arrays["values"]
        for number, last_click_ms, level, periods, ads in arrays["shapes"].reshape(-1, 5).tolist():
            sizes = np.cumsum([len(DELAY_SPANS_MS), CLOCK_QUORUM, periods, periods * 2 * ads])
            *parts, values = np.split(values, sizes)
            delays, latest, starts, counts = (part.copy() for part in parts)
            self._histories[number] = SiftedHistory(
                starts, counts.reshape(periods, 2, ads), delays, latest, last_click_ms, level
            )
        self._load_tables(json.loads(arrays["table_contents"].tobytes() or b"[]"), arrays["table_values"])
        for kind, queued in self._queued.items():
            queues = arrays[f"{kind}queues"]
            for number, size in arrays[f"{kind}queue_sizes"].reshape(-1, 2).tolist():
                queued[number], queues = bytearray(queues[:size]), queues[size:]

    def _load_tables(self, contents: list[tuple[int, str, list[int]]], values: Counts) -> None:
        tables: dict[int, dict[str, Counts]] = defaultdict(dict)
        for number, name, shape in contents:
            size = math.prod(shape)
            tables[number][name], values = values[:size].reshape(shape), values[size:]
        try:
            for number, history in self._histories.items():
                history.take_tables(tables[number])
        except ValueError as error:
            raise AdbanditError(f"A snapshot {TooNew(str(error))}.") from None
