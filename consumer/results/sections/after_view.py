"""The part of a campaign's sales that followed a view, and no click."""

from collections import defaultdict
from datetime import date
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from adbandit._money import as_decimal
from consumer.learner.campaigns.catalog import Campaign
from consumer.learner.counts.packed_history import Fact
from consumer.learner.shard import Shard
from policies.counts.evidence import Counts
from policies.counts.history import History
from policies.counts.kinds import CONVERSIONS
from policies.counts.left_out.sifted import SiftedHistory
from policies.counts.orders import exact_micros
from policies.counts.parts.days import Dated
from policies.counts.tables import grown
from policies.counts.zone import Zone, number_of


class Sold(NamedTuple):
    conversions: int = 0
    revenue: Decimal = as_decimal(0)

    @classmethod
    def of(cls, conversions: int, units: int, millionths: int) -> "Sold":
        return cls(conversions, as_decimal(exact_micros(units, millionths)))

    def plus(self, other: "Sold") -> "Sold":
        return Sold(self.conversions + other.conversions, self.revenue + other.revenue)

    def minus(self, other: "Sold") -> "Sold":
        return Sold(self.conversions - other.conversions, self.revenue - other.revenue)


def after_view_by_ad(shard: Shard, campaign: Campaign) -> dict[str, Sold] | None:
    """For every ad that it has had. None if it has neither a view window nor such orders."""
    ads = list(campaign.slots)
    has_such_orders = shard.counts.histories.fact(campaign.number, Fact.HAS_SALES_AFTER_VIEW)
    if not campaign.spec.view_window_seconds and not has_such_orders:
        return None
    counts = _counted(shard.counts.history(campaign), len(ads))
    return {ad: Sold.of(*row) for ad, row in zip(ads, counts.T.tolist(), strict=True)}


def _counted(history: SiftedHistory, ads: int) -> Counts:
    """With what is kept apart from the answers."""
    parts = (grown(each.after_view_by_ad(), (3, ads)) for each in (history, *history.apart.values()))
    return sum(parts, np.zeros((3, ads), np.int64))


class AfterViewOverTime:
    """It is kept only by hour. So it is not known, and None, for an ad's sales on a day that has lost its hours."""

    def __init__(self, history: History, ads: list[str], zone: Zone, lifetime: dict[str, Sold]) -> None:
        self._by_hour: dict[tuple[str, int], Sold] = {}
        self._by_day: dict[str, dict[int, Sold]] = defaultdict(dict)
        self._without_hour = dict(lifetime)
        hours = history.days.hourly(table=history.days.after_view)
        columns = hours.times, zone.days_of(hours.times), hours.ads, hours.counts[:, CONVERSIONS:]
        for start_ms, day, place, exact in zip(*(column.tolist() for column in columns), strict=True):
            ad, sold = ads[place], Sold.of(*exact)
            self._by_hour[ad, start_ms] = sold
            self._by_day[ad][day] = self._by_day[ad].get(day, Sold()).plus(sold)
            self._without_hour[ad] = self._without_hour[ad].minus(sold)
        self._unknown_days = self._days_in_doubt(history.days.whole_days(), ads, zone)

    def _days_in_doubt(self, whole_days: Dated, ads: list[str], zone: Zone) -> dict[str, set[int]]:
        days: dict[str, set[int]] = defaultdict(set)
        has_sales = whole_days.counts[:, CONVERSIONS:].any(axis=1)
        numbers = zone.days_of(whole_days.times[has_sales])
        for day, place in zip(numbers.tolist(), whole_days.ads[has_sales].tolist(), strict=True):
            if any(self._without_hour[ads[place]]):
                days[ads[place]].add(day)
        return days

    def in_hour(self, ad: str, start_ms: int) -> Sold:
        return self._by_hour.get((ad, start_ms), Sold())

    def on_day(self, ad: str, day: date) -> Sold | None:
        return None if self.without_hour_on(ad, day) is None else self._by_day[ad].get(number_of(day), Sold())

    def without_hour_on(self, ad: str, day: date) -> Sold | None:
        return None if number_of(day) in self._unknown_days[ad] else Sold()

    def undated(self, ad: str) -> Sold | None:
        return None if self._unknown_days[ad] else self._without_hour[ad]

    def between(self, ad: str, first_day: int, last_day: int) -> Sold | None:
        if any(first_day <= day <= last_day for day in self._unknown_days[ad]):
            return None
        return total_sold([sold for day, sold in self._by_day[ad].items() if first_day <= day <= last_day])


def total_sold(parts: list[Sold | None]) -> Sold | None:
    """None if any part is not known."""
    total = Sold()
    for part in parts:
        if part is None:
            return None
        total = total.plus(part)
    return total


def sold_as_json(sold: Sold | None) -> dict[str, float] | None:
    return None if sold is None else {"conversions": sold.conversions, "revenue": float(sold.revenue)}
