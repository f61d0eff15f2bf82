"""What every answer is worked out from."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from policies.counts.evidence import TINY, Counts, Floats, Overlap, Timeline
from policies.inference.sums import column_sums, row_sums
from policies.inference.visitors import dispersion


class Telling(NamedTuple):
    """The strata that have a click, with all counts divided by the dispersion."""

    impressions: Floats  # By stratum and ad.
    clicks_by_stratum: Floats
    clicks_by_ad: Floats


@dataclass(frozen=True)
class Observations:
    """Counts with a column per ad and a row per stratum: a period of time, or a group of rows in a file.

    Ads are compared only within a stratum, so whatever moves all their rates together cannot favour one.
    """

    impressions: Floats
    clicks: Floats
    dispersion: Floats  # How many times the variance of independent impressions each ad's clicks have. At least 1.
    periods: Counts  # Each stratum's place in time, rising. Several may share one.
    overlap: Overlap | None = None  # If not every ad was eligible for every visitor.

    @classmethod
    def of(cls, timeline: Timeline) -> Self:
        impressions, clicks = timeline.impressions, timeline.clicks
        factors = dispersion(column_sums(impressions), column_sums(clicks), timeline.draws.by_visitor)
        factors *= 1 if timeline.inflation is None else timeline.inflation
        return cls(timeline.exposure, clicks, factors, np.arange(len(clicks)), timeline.overlap)

    def strata(self, chosen: slice) -> Self:
        if len(self.periods[chosen]) == len(self.periods):
            return self
        overlap = self.overlap and self.overlap.of_periods(chosen)
        return type(self)(self.impressions[chosen], self.clicks[chosen], self.dispersion, self.periods[chosen], overlap)

    def timeless(self) -> Self:
        """Its strata have no order, so no change is looked for."""
        return type(self)(self.impressions, self.clicks, self.dispersion, 0 * self.periods, self.overlap)

    def ads(self, chosen: Counts) -> Self:
        columns = (self.impressions[:, chosen], self.clicks[:, chosen], self.dispersion[chosen])
        return type(self)(*columns, self.periods, self.overlap and self.overlap.of_ads(chosen))

    def beside(self, first: int, rivals: Counts) -> Floats:
        """The first ad's counts and each rival's where both were eligible.

        Its axes are the side, impressions or clicks, the stratum and the rival.
        """
        sides = np.empty((2, 2, len(rivals), len(self.periods))).swapaxes(2, 3)  # Strata are summed most often.
        for kind, counts in enumerate((self.impressions, self.clicks)):
            sides[0, kind], sides[1, kind] = counts[:, first, None], counts[:, rivals]
        if self.overlap:
            sides *= self.overlap.beside(first, rivals)
            sides[:, 0] = sides.max(axis=1)
        return sides

    @property
    def eligible_shares(self) -> Floats:
        """For each ad, the share of the exposure for which it was eligible."""
        if not self.overlap:
            return np.ones(self.impressions.shape[1])
        traffic = self.impressions.sum(axis=1)
        missing = self.overlap.missing[np.ix_(self.overlap.periods, self.overlap.ads)]
        return np.clip(1 - traffic @ missing / (traffic.sum() + TINY), 0, 1)

    @cached_property
    def usual_dispersion(self) -> float:
        weights = column_sums(self.impressions) + 1
        return float((weights * self.dispersion).sum() / weights.sum())

    @cached_property
    def telling(self) -> Telling:
        """What a fit starts from. The same counts are often fitted under several priors."""
        clicks = self.clicks / self.dispersion
        by_stratum = row_sums(clicks)
        [strata] = by_stratum.nonzero()
        impressions = self.impressions.T.take(strata, axis=1).T / self.dispersion
        return Telling(impressions, by_stratum[strata], column_sums(clicks))
