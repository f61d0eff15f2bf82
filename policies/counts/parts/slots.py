"""Each ad's counts by period and slot on the page. An ad's slots follow its weight, and so change quickly."""

import numpy as np

from policies.counts.evidence import Counts
from policies.counts.parts.part import Codes, CountedConversions, CountedEvents
from policies.counts.parts.segments import PAGE_SLOT
from policies.counts.parts.table_part import Axis, TablePart, TableShape
from policies.counts.periods import Periods
from policies.counts.tables import grown


class Slots(TablePart):
    NAME = "slots"
    TABLES = {  # The growing axis has the slots, from the first.
        "events": TableShape((Axis.PERIODS, 2, Axis.GROWING, Axis.ADS)),  # Impressions and clicks.
        "sales": TableShape((Axis.PERIODS, 2, Axis.GROWING, Axis.ADS)),  # Conversions, and revenue in thousandths.
    }

    @staticmethod
    def wants(events: CountedEvents) -> bool:
        return _on_pages(events.codes)

    def add(self, events: CountedEvents, periods: Periods) -> None:
        self._add("events", events, events.kinds, events.repeats)

    @staticmethod
    def wants_conversions(conversions: CountedConversions) -> bool:
        return _on_pages(conversions.codes)

    def add_conversions(self, conversions: CountedConversions, periods: Periods) -> None:
        for kind, amounts in enumerate(conversions.orders.rough):
            self._add("sales", conversions, np.full_like(amounts, kind), amounts)

    def _add(self, name: str, events: CountedEvents | CountedConversions, kinds: Counts, amounts: Counts) -> None:
        assert events.codes is not None
        slots = events.codes[:, PAGE_SLOT].astype(np.int64)
        at = np.flatnonzero(slots)
        table = self.to_write(name, ads=int(events.ads.max()) + 1, growing=int(slots.max()))
        cells = np.ravel_multi_index((events.periods[at], kinds[at], slots[at] - 1, events.ads[at]), table.shape)
        np.add.at(table.reshape(-1), cells, amounts[at])

    def by_kind(self, ads: int) -> Counts:
        """By period, kind of count, slot and ad. It has the last two kinds only with sales."""
        events = self.to_read("events", ads)
        if "sales" not in self.tables:
            return events
        sales = self.to_read("sales", ads, growing=events.shape[2])
        return np.concatenate([grown(events, sales.shape), sales], axis=1)


def _on_pages(codes: Codes | None) -> bool:
    return codes is not None and bool(codes[:, PAGE_SLOT].any())
