"""A campaign's impressions and clicks by what the impressions said of how they were drawn; see tags.py."""

import numpy as np

from policies.counts.evidence import Counts, Draws, Flags
from policies.counts.parts.part import CountedEvents
from policies.counts.parts.table_part import Axis, TablePart, TableShape
from policies.counts.periods import Periods
from policies.counts.tags import HOW_DRAWN, SLOTS, band_of, group_of, is_held_out


class DrawCounts(TablePart):
    NAME = "draws"
    TABLES = {  # The axis of two is impressions and clicks.
        "held_out": TableShape((Axis.PERIODS, 2)),
        "held_out_by_ad": TableShape((Axis.PERIODS, 2, Axis.ADS)),
        "by_visitor": TableShape((2, Axis.ADS, SLOTS)),
        "by_probability": TableShape((2, Axis.ADS, SLOTS)),
    }

    @staticmethod
    def wants(events: CountedEvents) -> bool:
        return events.tags is not None and bool((events.tags & HOW_DRAWN).any())

    def add(self, events: CountedEvents, periods: Periods) -> None:
        assert events.tags is not None
        groups, bands = group_of(events.tags), band_of(events.tags)
        held_out = is_held_out(events.tags)
        self._add_where(held_out, "held_out", (events.periods, events.kinds), events)
        self._add_where(held_out, "held_out_by_ad", (events.periods, events.kinds, events.ads), events)
        self._add_where(groups > 0, "by_visitor", (events.kinds, events.ads, groups), events)
        self._add_where(bands > 0, "by_probability", (events.kinds, events.ads, bands), events)

    def _add_where(self, given: Flags, name: str, cells: tuple[Counts, ...], events: CountedEvents) -> None:
        if given.any():
            table = self.to_write(name, ads=int(events.ads.max()) + 1)
            np.add.at(table.reshape(-1), np.ravel_multi_index(cells, table.shape)[given], events.repeats[given])

    def draws(self, ads: int) -> Draws:
        return Draws(*(self.to_read(name, ads) if name in self.tables else None for name in Draws._fields))
