"""A campaign's counts by day, for the few ads that a chart can tell apart and for the rest together."""

from dataclasses import dataclass
from datetime import date

import numpy as np

from consumer.pages.span import Span
from consumer.results.result import Case, Counted, day_numbers
from policies.counts.evidence import Counts, Floats
from policies.counts.kinds import IMPRESSIONS
from policies.counts.zone import date_of
from policies.rewards.reward import Reward

MOST_LINES, LEAST_IMPRESSIONS = 6, 30


@dataclass(frozen=True)
class Trend:
    days: list[date]  # Those on which an ad ran.
    ads: list[str]  # Those with a line of their own.
    others: int  # How many ads share the line after theirs.
    counts: Counts  # By day, line and kind of count.

    @classmethod
    def of(cls, case: Case, span: Span, leader: str | None) -> "Trend":
        """It takes the columns, since `Case.daily` makes an object for each of up to 400,000 rows."""
        days, ads, counts = case.history.days.daily().between(*day_numbers(*span))
        shown = np.bincount(ads, counts[:, IMPRESSIONS], len(case.ads))
        ran = sorted(np.unique(ads).tolist(), key=lambda ad: (case.ads[ad] != leader, -shown[ad]))
        # In the order declared, so that an ad keeps its line when the lead changes.
        picked = sorted(ran if len(ran) <= MOST_LINES else ran[: MOST_LINES - 1])
        lines = np.full(len(case.ads), len(picked))
        lines[picked] = range(len(picked))
        distinct, rows = np.unique(days, return_inverse=True)
        table = np.zeros((len(distinct), min(len(ran), MOST_LINES), counts.shape[1]), np.int64)
        np.add.at(table, (rows, lines[ads]), counts)
        dates = [date_of(day) for day in distinct.tolist()]
        return cls(dates, [case.ads[ad] for ad in picked], len(ran) - len(picked), table)

    @property
    def impressions(self) -> Floats:
        return self.counts[..., IMPRESSIONS].astype(np.float64)

    def shares(self) -> Floats:
        return _ratio(self.impressions, self.impressions.sum(axis=1, keepdims=True))

    def amounts(self, reward: Reward) -> Floats:
        return reward.amounts(self.counts, axis=-1)

    def rates(self, reward: Reward, so_far: bool = False) -> Floats:
        """NaN where the ad did not run, or so little that one click would set the chart's scale."""
        amounts, shown = self.amounts(reward), self.impressions
        if so_far:
            amounts, shown = amounts.cumsum(axis=0), shown.cumsum(axis=0)
        enough = shown >= (LEAST_IMPRESSIONS if shown.max() >= LEAST_IMPRESSIONS else 0)
        return _ratio(amounts, shown * (enough & (self.impressions > 0)))

    def by_day(self) -> list[tuple[date, Counted]]:
        return [(day, Counted.of(*row)) for day, row in zip(self.days, self.counts.sum(axis=1).tolist(), strict=True)]


def _ratio(parts: Floats, wholes: Floats) -> Floats:
    return parts / np.where(wholes > 0, wholes, np.nan)
