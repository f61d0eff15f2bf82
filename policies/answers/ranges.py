"""Narrows the evidence to a range of days.

The history's periods are finer than days for as long as a campaign is young, or the range is recent. Those that lie
within the range are then used, and what the days have beyond them is one more stratum. How much the clicks vary, and
what each ad's mix of segments was worth, are taken from the campaign's whole life.
"""

from typing import NamedTuple

import numpy as np

from policies.context.audience import Earned
from policies.counts.evidence import Counts, Draws, Floats, Reward, Timeline
from policies.counts.kinds import CLICKS, CONVERSIONS, IMPRESSIONS, MILLIONTHS, UNITS
from policies.counts.orders import MICROS
from policies.counts.parts.days import DAY_MS
from policies.inference.observations import Observations


class Range(NamedTuple):
    days: Counts  # The known days in it on which an ad ran, rising.
    counts: Counts  # By day, kind of count and ad.
    whole: bool  # No day in it is unknown.
    period_starts_ms: Counts
    period_ends_ms: Counts

    def heard(self, timeline: Timeline, of_reward: Timeline) -> Floats:
        """By day and ad, the share of the impressions for which the reward was being read."""
        first = self.period_ends_ms.searchsorted(self.days * DAY_MS, "right").clip(timeline.undated)
        end = self.period_starts_ms.searchsorted((self.days + 1) * DAY_MS)
        sums = (np.pad(each.impressions.cumsum(axis=0), ((1, 0), (0, 0))) for each in (timeline, of_reward))
        shown, heard = (each[end] - each[first] for each in sums)
        return np.where(shown > 0, heard / np.maximum(shown, 1), 1.0)

    def narrow(
        self, timeline: Timeline, earned: Earned | None, reward: Reward, unit: float, heard: Floats | float
    ) -> tuple[Timeline, Earned | None]:
        """Takes the timeline of the reward, in which a click stands for `unit` of it."""
        revenue = self.counts[:, UNITS] + self.counts[:, MILLIONTHS] / MICROS
        amounts = {"clicks": self.counts[:, CLICKS], "conversions": self.counts[:, CONVERSIONS], "revenue": revenue}
        shown, wins = self.counts[:, IMPRESSIONS].astype(np.float64) * heard, np.maximum(amounts[reward], 0) / unit
        periods = (self.period_starts_ms.searchsorted(self.days * DAY_MS + DAY_MS // 2, "right") - 1).clip(
            timeline.undated
        )
        inside = np.flatnonzero(
            np.isin(self.period_starts_ms // DAY_MS, self.days)
            & np.isin((self.period_ends_ms - 1) // DAY_MS, self.days)
        )
        held_out = None
        if self.whole and len(inside) > len(self.days):
            shown, wins = (
                np.vstack([np.maximum(by_day.sum(axis=0) - by_period[inside].sum(axis=0), 0), by_period[inside]])
                for by_day, by_period in ((shown, timeline.impressions), (wins, timeline.clicks))
            )
            periods = np.append(inside[0], inside)
            if timeline.draws.held_out is not None:
                held_out = np.vstack([[0, 0], timeline.draws.held_out[inside]])
        narrow = Timeline(
            shown,
            np.minimum(wins, shown),
            draws=Draws(held_out),
            worth=None if timeline.worth is None else timeline.worth[periods],
            inflation=Observations.of(timeline).dispersion,
        )
        return narrow, earned and earned._replace(shown=earned.shown[periods], at_most=earned.at_most[periods])
