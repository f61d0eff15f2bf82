"""How late each ad's clicks and orders come, and how many of its orders are refunded."""

import numpy as np

from policies.counts.delays import delay_bins
from policies.counts.evidence import Counts
from policies.counts.kinds import CLICKS
from policies.counts.parts.part import CountedConversions, CountedEvents
from policies.counts.parts.table_part import Axis, TablePart, TableShape
from policies.counts.periods import Periods


class AdDelays(TablePart):
    NAME = "delays"
    TABLES = {  # The growing axis is of the bins in delays.py.
        "clicks": TableShape((Axis.GROWING, Axis.ADS)),
        "conversions": TableShape((Axis.GROWING, Axis.ADS)),
        "refunds": TableShape((Axis.ADS,)),
    }

    @staticmethod
    def wants(events: CountedEvents) -> bool:
        return bool(events.kinds.any())

    def add(self, events: CountedEvents, periods: Periods) -> None:
        clicks = np.flatnonzero(events.kinds == CLICKS)
        self._add("clicks", events.delays_ms[clicks], events.ads[clicks], events.repeats[clicks])

    @staticmethod
    def wants_conversions(conversions: CountedConversions) -> bool:
        return True

    def add_conversions(self, conversions: CountedConversions, periods: Periods) -> None:
        ads, is_refund, signs = conversions.ads, conversions.orders.micros < 0, conversions.orders.signs
        if not is_refund.all():
            self._add("conversions", conversions.delays_ms[~is_refund], ads[~is_refund], signs[~is_refund])
        if is_refund.any():
            np.add.at(self.to_write("refunds", int(ads[is_refund].max()) + 1), ads[is_refund], signs[is_refund])

    def _add(self, name: str, delays_ms: Counts, ads: Counts, amounts: Counts) -> None:
        bins = delay_bins(delays_ms)
        np.add.at(self.to_write(name, int(ads.max()) + 1, growing=int(bins.max()) + 1), (bins, ads), amounts)
