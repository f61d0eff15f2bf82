"""A campaign's counts over time, for the few ads that a chart can tell apart and for the rest together."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from consumer.pages import formats
from consumer.pages.steps import Step
from consumer.results.counted import Counted
from policies.counts.evidence import Counts, Floats
from policies.counts.kinds import IMPRESSIONS
from policies.counts.parts.days import Dated
from policies.counts.zone import DAY_MS
from policies.rewards.reward import Reward

MOST_LINES, LEAST_IMPRESSIONS = 6, 30


class Lines(NamedTuple):
    ads: list[str]  # Those with a line of their own.
    others: int  # How many ads share the line after theirs.
    by_place: Counts  # The line of each of the campaign's ads.

    @classmethod
    def of(cls, ads: list[str], rows: Dated, leader: str | None, most: int = MOST_LINES) -> "Lines":
        """An ad is busy if it has much of all the traffic, or of the last two days'."""
        last_ms = int(rows.times.max(initial=0))
        recent = rows.between(last_ms - DAY_MS, last_ms)
        shares = np.maximum(_shares_by_ad(rows, len(ads)), _shares_by_ad(recent, len(ads)))
        ran = sorted(np.unique(rows.ads).tolist(), key=lambda ad: (ads[ad] != leader, -shares[ad]))
        # In the order declared, so that an ad keeps its line when the lead changes.
        picked = sorted(ran if len(ran) <= most else ran[: most - 1])
        by_place = np.full(len(ads), len(picked))
        by_place[picked] = range(len(picked))
        return cls([ads[ad] for ad in picked], len(ran) - len(picked), by_place)

    @property
    def names(self) -> list[str]:
        return [*self.ads, formats.counted(self.others, "other ad")] if self.others else self.ads


@dataclass(frozen=True)
class Trend:
    step: Step
    starts_ms: list[int]  # Of the steps in which an ad ran.
    counts: Counts  # By step, line and kind of count.

    @classmethod
    def of(cls, rows: Dated, step: Step, lines: Lines) -> "Trend":
        """It takes the columns, since there can be 400,000 rows."""
        starts_ms, which = np.unique(rows.times, return_inverse=True)
        table = np.zeros((len(starts_ms), len(lines.names), rows.counts.shape[1]), np.int64)
        np.add.at(table, (which, lines.by_place[rows.ads]), rows.counts)
        return cls(step, starts_ms.tolist(), table)

    @property
    def bounds_ms(self) -> list[tuple[int, int]]:
        return [(start_ms, self.step.end_ms(start_ms)) for start_ms in self.starts_ms]

    @property
    def impressions(self) -> Floats:
        return self.counts[..., IMPRESSIONS].astype(np.float64)

    def shares(self) -> Floats:
        return _ratio(self.impressions, self.impressions.sum(axis=1, keepdims=True))

    def amounts(self, reward: Reward) -> Floats:
        return reward.amounts(self.counts, axis=-1)

    def exact_rates(self, reward: Reward) -> Floats:
        """NaN where the ad did not run."""
        return _ratio(self.amounts(reward), self.impressions)

    def rates(self, reward: Reward, so_far: bool = False) -> Floats:
        """NaN where the ad did not run, or so little that one click would set the chart's scale.

        A rate so far goes on through the steps that the ad sat out, until the last in which it ran.
        """
        amounts, shown = self.amounts(reward), self.impressions
        is_drawn = shown > 0
        if so_far:
            amounts, shown = amounts.cumsum(axis=0), shown.cumsum(axis=0)
            is_drawn = np.logical_or.accumulate(is_drawn[::-1], axis=0)[::-1]
        fullest = shown.max(axis=1)  # By step.
        most_have_enough = 2 * (fullest >= LEAST_IMPRESSIONS).sum() >= (fullest > 0).sum()
        enough = shown >= (LEAST_IMPRESSIONS if most_have_enough else 0)
        return _ratio(amounts, shown * (enough & is_drawn))

    def rows(self, reward: Reward) -> list["TrendRow"]:
        totals = [Counted.of(*row) for row in self.counts.sum(axis=1).tolist()]
        shares, rates = self.shares().tolist(), self.exact_rates(reward).tolist()
        return list(map(TrendRow, self.starts_ms, totals, shares, rates))


class TrendRow(NamedTuple):
    start_ms: int
    total: Counted
    shares: list[float]  # By line.
    rates: list[float]  # NaN where the ad did not run.


def _shares_by_ad(rows: Dated, ads: int) -> Floats:
    shown = np.bincount(rows.ads, rows.counts[:, IMPRESSIONS], ads).astype(np.float64)
    return shown / max(float(shown.sum()), 1)


def _ratio(parts: Floats, wholes: Floats) -> Floats:
    return parts / np.where(wholes > 0, wholes, np.nan)
