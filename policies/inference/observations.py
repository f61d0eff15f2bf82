"""What every answer is worked out from."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from policies.counts.evidence import TINY, Counts, Floats, Overlap, Timeline
from policies.inference.visitors import dispersion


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
        factors = dispersion(impressions.sum(axis=0), clicks.sum(axis=0), timeline.draws.by_visitor)
        factors *= 1 if timeline.inflation is None else timeline.inflation
        return cls(timeline.exposure, clicks, factors, np.arange(len(clicks)), timeline.overlap)

    def strata(self, chosen: slice) -> Self:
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
        counts = np.array([self.impressions, self.clicks])
        sides = np.array(np.broadcast_arrays(counts[..., [first]], counts[..., rivals]))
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

    @property
    def usual_dispersion(self) -> float:
        return float(np.average(self.dispersion, weights=self.impressions.sum(axis=0) + 1))
