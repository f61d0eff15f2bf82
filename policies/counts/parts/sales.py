"""A campaign's conversions and revenue. Revenue by period is exact, and the other tables hold thousandths."""

from collections.abc import Sequence

import numpy as np

from policies.counts.delays import DELAY_BINS, delay_bins
from policies.counts.evidence import Counts, Delays, Flags, Floats, Funnel, Views
from policies.counts.orders import MICROS, THOUSANDTHS
from policies.counts.parts.part import CountedConversions, CountedEvents
from policies.counts.parts.table_part import Axis, TablePart, TableShape
from policies.counts.periods import Periods
from policies.counts.tags import SLOTS, TRACKED, is_held_out

SIZES_PER_DOUBLING = 2
# The second axis of `by_period` has the clicks whose conversions could count, and then the rows of `Orders.exact`.
TRACKED_CLICKS, EXACT_SALES, CLICKS_AND_CONVERSIONS = 0, slice(1, 4), slice(0, 2)


def size_of(thousandths: Counts) -> Counts:
    return np.ceil(np.log2(np.abs(thousandths) + 1) * SIZES_PER_DOUBLING).astype(np.int64)


def _first_given(ours: Counts, theirs: Counts) -> Counts:
    return ours if ours.any() else theirs.copy()


class Sales(TablePart):
    NAME = "sales"
    TABLES = {  # An axis of two is conversions and revenue.
        "by_period": TableShape((Axis.PERIODS, 4, Axis.ADS)),
        "after_view": TableShape((Axis.PERIODS, 3, Axis.ADS)),  # The part of those sales that followed no click.
        "held_out": TableShape((Axis.PERIODS, 2)),
        "held_out_by_ad": TableShape((Axis.PERIODS, 2, Axis.ADS)),
        "delays": TableShape((DELAY_BINS,)),  # From impression to conversion.
        "by_group": TableShape((2, SLOTS, Axis.ADS)),  # Of visitors.
        "by_size": TableShape((2, Axis.GROWING, Axis.ADS)),  # Its conversions are less the refunds.
        "latest": TableShape((1,), merge=np.maximum),  # The time of the last conversion.
        "currency": TableShape((1,), merge=_first_given),  # Its code, once an order has named one.
    }

    @property
    def currency(self) -> int:
        return int(self.to_read("currency")[0])

    @currency.setter
    def currency(self, code: int) -> None:
        self.to_write("currency")[0] = code

    @property
    def latest_ms(self) -> int:
        return int(self.to_read("latest")[0])

    @staticmethod
    def wants(events: CountedEvents) -> bool:
        return events.tags is not None and bool((events.tags & TRACKED).any())

    def add(self, events: CountedEvents, periods: Periods) -> None:
        assert events.tags is not None
        tracked = np.flatnonzero(events.tags & TRACKED)
        ads = events.ads[tracked]
        by_period = self.to_write("by_period", int(ads.max()) + 1)
        np.add.at(by_period[:, TRACKED_CLICKS], (events.periods[tracked], ads), events.repeats[tracked])

    @staticmethod
    def wants_conversions(conversions: CountedConversions) -> bool:
        return True

    def add_conversions(self, conversions: CountedConversions, periods: Periods) -> None:
        ads, orders, held_out = conversions.ads, conversions.orders, is_held_out(conversions.tags)
        rough, width = orders.rough, int(ads.max()) + 1
        by_period = self.to_write("by_period", width)
        np.add.at(by_period[:, EXACT_SALES].swapaxes(1, 2), (conversions.periods, ads), orders.exact.T)
        if (viewed := orders.after_view).any():
            after_view = self.to_write("after_view", width).swapaxes(1, 2)
            np.add.at(after_view, (conversions.periods[viewed], ads[viewed]), orders.exact.T[viewed])
        np.add.at(self.to_write("held_out"), conversions.periods[held_out], rough.T[held_out])
        if held_out.any():
            held_out_by_ad = self.to_write("held_out_by_ad", width).swapaxes(1, 2)
            np.add.at(held_out_by_ad, (conversions.periods[held_out], ads[held_out]), rough.T[held_out])
        np.add.at(self.to_write("by_group", width).T, (ads, orders.groups), rough.T)

        is_refund, signs, thousandths = orders.micros < 0, orders.signs, rough[1]
        sizes = size_of(thousandths)
        by_size = self.to_write("by_size", width, growing=int(sizes.max()) + 1)
        np.add.at(by_size.T, (ads, sizes), np.column_stack([np.where(is_refund, -signs, signs), thousandths]))

        if not is_refund.all():
            delays_ms = conversions.delays_ms[~is_refund]
            np.add.at(self.to_write("delays"), delay_bins(delays_ms), signs[~is_refund])
            self.to_write("latest")[0] = max(self.latest_ms, (conversions.shown_ms[~is_refund] + delays_ms).max())

    def start_from(self, totals: Sequence[tuple[int, int, int]]) -> None:
        """For a history of one period. Takes each ad's clicks, conversions and millionths, as if of equal orders."""
        by_period = self.to_write("by_period", len(totals))
        for ad, (clicks, orders, micros) in enumerate(totals):
            by_period[0, :, ad] = clicks, orders, *divmod(micros, MICROS)
            revenue = micros * THOUSANDTHS // MICROS
            size = int(size_of(np.array(revenue // max(orders, 1))))
            self.to_write("by_size", len(totals), growing=size + 1)[:, size, ad] = orders, revenue

    def after_view_by_ad(self, ads: int) -> Counts:
        """A row each of conversions, whole units and millionths that followed no click, by column."""
        return self.to_read("after_view", ads).sum(axis=0)

    def funnel(self, shown: Counts, ages_ms: Floats, dated: Flags, has_view_window: bool) -> Funnel:
        """Takes the impressions by period and ad, and how long each period's conversions have had to arrive."""
        ads = shown.shape[1]
        by_period, delay_counts = self.to_read("by_period", ads), self.to_read("delays")
        clicks, conversions, units, millionths = by_period.swapaxes(0, 1).astype(np.float64)
        scale = np.array([1, THOUSANDTHS])
        tries_and_wins, views = by_period[:, CLICKS_AND_CONVERSIONS], None
        after_view = self.to_read("after_view", ads)[:, 0]
        if has_view_window or after_view.any():
            were_read = np.logical_or.accumulate(by_period.any(axis=(1, 2)))
            views = Views(shown.astype(np.float64) * were_read[:, None], after_view.astype(np.float64))
            tries_and_wins = np.stack([views.shown, conversions], axis=1).astype(np.int64)
        late = delay_counts[1:].any() and tries_and_wins[:, 0].any()
        has_holdout = "held_out_by_ad" in self.tables
        return Funnel(
            clicks=clicks,
            conversions=conversions,
            revenue=units + millionths / MICROS,
            by_group=self.to_read("by_group", ads) / scale[:, None, None],
            by_size=self.to_read("by_size", ads, growing=1) / scale[:, None, None],
            held_out=self.to_read("held_out") / scale,
            delays=Delays(delay_counts, ages_ms, dated, tries_and_wins) if late else None,
            views=views,
            held_out_by_ad=self.to_read("held_out_by_ad", ads) / scale[:, None] if has_holdout else None,
        )
