"""A campaign's conversions and revenue. Like the rest of its history, all of it is sums over events.

Revenue by period is exact. It is kept as whole units and millionths apart, so that neither sum can overflow. The
tables that only serve estimates hold thousandths.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import NamedTuple, Self

import numpy as np

from policies.counts.evidence import Counts, Delays, Flags, Floats, Funnel
from policies.counts.tables import grown, regrouped, with_ads_moved
from policies.counts.tags import SLOTS

MICROS, THOUSANDTHS = 1_000_000, 1000
SIZES_PER_DOUBLING = 2
CLICKS, CONVERSIONS, UNITS, MILLIONTHS = range(4)


class Orders(NamedTuple):
    """Conversions. One with a negative value is a refund, which takes that value back and is no conversion."""

    micros: Counts
    groups: Counts  # Of visitors, from 1.

    @property
    def exact(self) -> Counts:
        """A row each of conversions, whole units and millionths."""
        return np.array([self.micros >= 0, *np.divmod(self.micros, MICROS)])

    @property
    def rough(self) -> Counts:
        """A row each of conversions and thousandths."""
        step = MICROS // THOUSANDTHS
        return np.array([self.micros >= 0, np.sign(self.micros) * ((np.abs(self.micros) + step // 2) // step)])


def exact_micros(units: int, millionths: int) -> int:
    return int(units) * MICROS + int(millionths)


def size_of(thousandths: Counts) -> Counts:
    return np.ceil(np.log2(np.abs(thousandths) + 1) * SIZES_PER_DOUBLING).astype(np.int64)


@dataclass
class Sales:
    by_period: Counts  # Then CLICKS to MILLIONTHS, then ad.
    held_out: Counts  # By period, then conversions or revenue.
    delays: Counts  # From impression to conversion, in the bins of the clicks' delays.
    by_group: Counts = field(default_factory=lambda: np.zeros((2, 0, 0), np.int64))  # As in Funnel.
    by_size: Counts = field(default_factory=lambda: np.zeros((2, 0, 0), np.int64))
    latest: Counts = field(default_factory=lambda: np.zeros(1, np.int64))  # The time of the last conversion.
    currency: Counts = field(default_factory=lambda: np.zeros(1, np.int64))  # Its code, once an order has named one.

    @classmethod
    def empty(cls, periods: int, delay_bins: int) -> Self:
        return cls(*(np.zeros(shape, np.int64) for shape in ((periods, 4, 0), (periods, 2), (delay_bins,))))

    def named(self) -> dict[str, Counts]:
        return {f"sales.{each.name}": getattr(self, each.name) for each in fields(self)}

    def take_named(self, tables: dict[str, Counts], places: Counts | None, ads: int) -> None:
        """Takes its own out of the tables."""
        for name, like in self.named().items():
            table = tables.pop(name, None)
            if (
                table is None
                or table.ndim != like.ndim
                or any(size not in (0, own) for size, own in zip(like.shape, table.shape, strict=True))
            ):
                raise ValueError(f"no table {name} of the right shape")
            setattr(self, name.removeprefix("sales."), with_ads_moved(table, places if table.ndim == 3 else None, ads))

    def start_from(self, totals: Sequence[tuple[int, int, int]]) -> None:
        """Takes each ad's clicks, conversions and millionths. Its orders are taken to have been alike."""
        self.by_period = np.array([[(clicks, orders, *divmod(micros, MICROS)) for clicks, orders, micros in totals]])
        self.by_period = self.by_period.swapaxes(1, 2).copy()
        for ad, (_, orders, micros) in enumerate(totals):
            revenue = micros * THOUSANDTHS // MICROS
            size = int(size_of(np.array(revenue // max(orders, 1))))
            self.by_size = grown(self.by_size, (2, size + 1, len(totals)))
            self.by_size[:, size, ad] = orders, revenue

    def regroup(self, into: Counts, periods: int) -> None:
        self.by_period, self.held_out = (regrouped(table, into, periods) for table in (self.by_period, self.held_out))

    def add_clicks(self, periods: Counts, ads: Counts, repeats: Counts) -> None:
        self.by_period = grown(self.by_period, (0, 0, int(ads.max()) + 1))
        np.add.at(self.by_period[:, CLICKS], (periods, ads), repeats)

    def add_orders(self, periods: Counts, ads: Counts, orders: Orders, held_out: Flags) -> None:
        rough, width = orders.rough, int(ads.max()) + 1
        sizes = size_of(rough[1])
        self.by_period = grown(self.by_period, (0, 0, width))
        self.by_group = grown(self.by_group, (2, SLOTS, width))
        self.by_size = grown(self.by_size, (2, int(sizes.max()) + 1, width))
        np.add.at(self.by_period[:, CONVERSIONS:].swapaxes(1, 2), (periods, ads), orders.exact.T)
        np.add.at(self.held_out, periods[held_out], rough.T[held_out])
        np.add.at(self.by_group.T, (ads, orders.groups), rough.T)
        np.add.at(self.by_size.T, (ads, sizes), np.column_stack([np.where(orders.micros < 0, -1, 1), rough[1]]))

    def include(self, other: "Sales", into: Counts, factor: int) -> None:
        """`into` names the period that each of the other's goes to."""
        moved = {name: regrouped(getattr(other, name), into, len(self.held_out)) for name in ("by_period", "held_out")}
        for name in (*moved, "delays", "by_group", "by_size"):
            table = moved.get(name, getattr(other, name))
            total = grown(getattr(self, name), table.shape)
            setattr(self, name, total + factor * grown(table, total.shape))
        self.latest = np.maximum(self.latest, other.latest)
        self.currency = self.currency if self.currency.any() else other.currency.copy()

    def funnel(self, ads: int, ages_ms: Floats, dated: Flags) -> Funnel:
        """Takes how long each period's conversions have had to arrive."""
        by_period, scale = grown(self.by_period, (0, 0, ads)), np.array([1, THOUSANDTHS])
        clicks, conversions, units, millionths = by_period.swapaxes(0, 1).astype(np.float64)
        by_group, by_size = (
            grown(table, (2, rows, ads)) / scale[:, None, None]
            for table, rows in ((self.by_group, SLOTS), (self.by_size, 1))
        )
        late = self.delays[1:].any() and clicks.any()
        delays = Delays(self.delays, ages_ms, dated, by_period[:, :UNITS]) if late else None
        return Funnel(
            clicks, conversions, units + millionths / MICROS, by_group, by_size, self.held_out / scale, delays
        )
