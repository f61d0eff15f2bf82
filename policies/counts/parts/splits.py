"""What it takes to check a campaign's split against the probabilities that its impressions logged.

Each impression is weighed by 1 / probability. Only the first slot of a page is, since the ads of the later ones are
drawn among what is left. `find_mismatches` in policies/inference/ makes the test.
"""

import numpy as np

from policies.counts.evidence import Counts, Flags
from policies.counts.parts.part import CountedEvents
from policies.counts.parts.segments import PAGE_SLOT
from policies.counts.parts.table_part import Axis, TablePart, TableShape
from policies.counts.periods import Periods
from policies.counts.tags import COARSE_GROUPS, SLOTS, group_of, is_first_view

ONE = 1 << 16  # Weights are kept as whole numbers, rounded down.
LEAST_CHANCE = 1e-4  # A lower one counts as this, so that no sum overflows.
DRAWN, WEIGHTS, SQUARES, MISSING = range(4)  # The last is of the draws for which the ad was not eligible.
NEARLY_CERTAIN = 0.895  # Draws with a higher probability than this, but under 1, are a leader's.


class Splits(TablePart):
    NAME = "splits"
    TABLES = {
        "logged": TableShape((Axis.PERIODS,)),  # The impressions that gave a probability, in any slot.
        "by_group": TableShape((Axis.PERIODS, SLOTS)),  # The draws of all ads, by group of visitors.
        "by_ad_and_group": TableShape((Axis.PERIODS, Axis.ADS, COARSE_GROUPS)),
        "leading": TableShape((Axis.PERIODS, 2, Axis.ADS)),  # DRAWN and WEIGHTS; see two_leaders.py.
        "all": TableShape((Axis.PERIODS, Axis.GROWING, Axis.ADS)),
        "first_views": TableShape((Axis.PERIODS, Axis.GROWING, Axis.ADS)),
    }

    @staticmethod
    def wants(events: CountedEvents) -> bool:
        return events.chances is not None and bool(events.chances.any())

    def add(self, events: CountedEvents, periods: Periods) -> None:
        assert events.chances is not None
        logged = events.chances > 0
        slots = np.zeros(len(logged), np.uint8) if events.codes is None else events.codes[:, PAGE_SLOT]
        np.add.at(self.to_write("logged"), events.periods, events.repeats * logged)
        is_draw = logged & (slots <= 1)
        self._add("all", events, is_draw)
        self._add_leading(events, (slots == 0) & (events.chances > NEARLY_CERTAIN) & (events.chances < 1))
        if events.tags is not None and (groups := group_of(events.tags) * is_draw).any():
            self._add_groups(events, groups)
            # Which ad of a page is read first may depend on the ad, so pages are left out.
            self._add("first_views", events, logged & (slots == 0) & is_first_view(events.tags))

    def _add_groups(self, events: CountedEvents, groups: Counts) -> None:
        """Events in group 0 are left out."""
        amounts = events.repeats * (groups > 0)
        np.add.at(self.to_write("by_group").reshape(-1), events.periods * SLOTS + groups, amounts)
        table = self.to_write("by_ad_and_group", ads=int(events.ads.max()) + 1)
        cells = (events.periods * table.shape[1] + events.ads) * COARSE_GROUPS + groups % COARSE_GROUPS
        np.add.at(table.reshape(-1), cells, amounts)

    def _add(self, name: str, events: CountedEvents, chosen: Flags) -> None:
        assert events.chances is not None
        if not len(at := np.flatnonzero(chosen)):
            return
        ads, repeats = events.ads[at], events.repeats[at]
        weights = 1 / np.maximum(events.chances[at].astype(np.float64), LEAST_CHANCE)
        table = self.to_write(name, ads=int(ads.max()) + 1, growing=MISSING)
        cells = events.periods[at] * table[0].size + ads
        for row, amounts in ((DRAWN, 1), (WEIGHTS, ONE * weights), (SQUARES, ONE * weights**2)):
            np.add.at(table.reshape(-1), cells + row * table.shape[2], np.asarray(amounts, np.int64) * repeats)
        if events.missing:
            periods, missing, draws = events.missing.sums(events.periods, events.repeats * chosen)
            if len(missing):
                table = self.to_write(name, ads=int(missing.max()) + 1, growing=MISSING + 1)
                np.add.at(table[:, MISSING], (periods, missing), draws)

    def _add_leading(self, events: CountedEvents, chosen: Flags) -> None:
        """Only draws among all the ads, for no segment, since others have leaders of their own."""
        assert events.chances is not None
        if events.missing:
            chosen = chosen & ~events.missing.flags.any(axis=1) & ~events.missing.unlisted
        if events.codes is not None:
            chosen = chosen & ~events.codes.any(axis=1)
        if len(at := np.flatnonzero(chosen)):
            ads, weights = events.ads[at], ONE / events.chances[at].astype(np.float64)
            table = self.to_write("leading", ads=int(ads.max()) + 1)
            cells = events.periods[at] * table[0].size + ads
            np.add.at(table.reshape(-1), cells, events.repeats[at])
            np.add.at(table.reshape(-1), cells + table.shape[2], weights.astype(np.int64) * events.repeats[at])

    def sums(self, name: str, ads: int) -> Counts:
        """By period, row and ad."""
        return self.to_read(name, ads, growing=MISSING + 1)
