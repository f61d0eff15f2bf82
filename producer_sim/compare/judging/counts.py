"""One test from a user's file, and what can be said about it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from policies.answers.finding import Finding
from policies.answers.judging.caveats import with_few_visitors, with_segments
from policies.answers.judging.contest import find_for_file
from policies.answers.segment_rates import Spread
from policies.answers.segment_rows import FeatureFinding
from policies.context.audience import Audience
from policies.counts.evidence import Counts, Draws, Floats, Timeline
from policies.counts.orders import MICROS, THOUSANDTHS
from policies.inference.fit import fit, shared_out
from policies.inference.observations import Observations
from policies.inference.rates import intervals, less_losses
from policies.inference.visitors import least_dispersion, visitors_are_known
from producer_sim.compare.comparison import Hourly
from producer_sim.compare.judging.mixes import mixes_differ
from producer_sim.compare.judging.revenue import FileRevenue
from producer_sim.compare.judging.segments import FileSegments
from producer_sim.compare.logs.split import NO_FAULT, SplitCheck
from producer_sim.compare.logs.weights import Weighed

FAINT_PRIOR = 1e-3  # In clicks. It only keeps the fit finite.
QUALITY_PRIOR = 1  # In clicks.
NOTICEABLE = 0.005  # The share by which an adjusted rate must differ from the pooled one to be worth showing.


class Rates(NamedTuple):
    rate: Floats
    low: Floats
    high: Floats


@dataclass
class FileCounts:
    """Has a row per group within which the ads are compared, and a column per ad."""

    ads: list[str]
    impressions: Counts
    clicks: Counts  # May exceed a group's impressions, since platforms date a click by its own day.
    periods: Counts | None = None  # Each group's place in time, rising. None if the file does not say.
    by_visitor: Counts | None = None
    segments: FileSegments | None = None
    revenue: FileRevenue | None = None  # If given, the finding and the rates are about it.
    weighed: Weighed | None = None  # If the file gives probabilities.
    split: SplitCheck = NO_FAULT
    rows: pd.DataFrame | None = None  # Kept only for an export.
    hourly: Hourly | None = None  # For the charts. None if the file has no dates.

    @cached_property
    def timeline(self) -> Timeline:
        """What the ads are compared on."""
        if not (weighed := self.weighed):
            return self.as_shown
        tries = weighed.tries * self._room
        inflation = weighed.inflation * Observations.of(self.as_shown).dispersion
        return Timeline(tries, np.minimum(weighed.wins, tries), inflation=inflation)

    @cached_property
    def as_shown(self) -> Timeline:
        if revenue := self.revenue:
            tries = self.impressions.astype(float) * self._room
            least = least_dispersion(self.impressions.sum(axis=0).astype(float), self.by_visitor)
            return Timeline(tries, np.minimum(revenue.wins, tries), inflation=np.maximum(revenue.inflation, least))
        clicks = np.minimum(self.clicks, self.impressions)
        return Timeline(self.impressions.astype(float), clicks.astype(float), draws=Draws(by_visitor=self.by_visitor))

    @cached_property
    def overall(self) -> Finding:
        """For the audience as a whole, even if its segments disagree."""
        finding = replace(find_for_file(self.ads, self.timeline, self.periods), wrong_splits=list(self.split.wrong))
        if finding.wrong_split_now:
            reward = "revenue" if self.revenue else finding.reward
            return Finding(wrong_splits=finding.wrong_splits, more_to_come=False, reward=reward)
        finding = with_few_visitors(finding, self.ads, self.impressions.sum(axis=0).astype(float), self.by_visitor)
        known = finding.leader is not None and visitors_are_known(self.impressions.astype(float), self.by_visitor)
        if not self.revenue:
            return replace(finding, visitors_known=known)
        if finding.leader is not None and not self.revenue.measured[self.ads.index(finding.leader)]:
            shown = self.impressions.sum(axis=0) > 0
            first, second, *_ = [self.ads[at] for at in np.argsort(-self._earned, kind="stable").tolist() if shown[at]]
            return Finding(leader=first, runner_up=second, left_out=finding.left_out, reward="revenue")
        finding = finding.in_units(self.revenue.unit * self._room)
        return replace(finding, reward="revenue", visitors_known=known)

    @property
    def lacks_spread(self) -> bool:
        """Whether the file hides how much its revenue varies, so that no gap can be told from chance."""
        return bool(self.revenue) and self.overall.leader is not None and self.overall.lift_interval is None

    @cached_property
    def _room(self) -> float:
        """The tries that an impression stands for, so that no group has more wins than tries and no order is cut."""
        return max(1.0, float((self.revenue.wins / np.maximum(self.impressions, 1)).max())) if self.revenue else 1.0

    @property
    def _earned(self) -> Floats:
        assert self.revenue
        return np.array(self.revenue.micros, float) / MICROS / np.maximum(self.impressions.sum(axis=0), 1)

    @property
    def finding(self) -> Finding:
        return self._by_segment[0]

    @property
    def context(self) -> dict[str, FeatureFinding]:
        return self._by_segment[1]

    @property
    def spread(self) -> Spread:
        """A campaign has one try for each impression, so the room for more goes into the unit and the dispersion."""
        if not self.segments:
            return Spread()
        dispersion = dict(zip(self.ads, (Observations.of(self.timeline).dispersion / self._room).tolist(), strict=True))
        if not self.revenue:
            return Spread(dispersion=dispersion)
        orders = 0 if self.revenue.orders is None else float(self.revenue.orders.sum())
        mean_order = sum(self.revenue.micros) / MICROS / orders if orders else 0
        return Spread(self.revenue.unit * self._room, dispersion, mean_order)

    @cached_property
    def _by_segment(self) -> tuple[Finding, dict[str, FeatureFinding]]:
        if not (segments := self.segments):
            return self.overall, {}
        audience = self._audience(segments)

        def tabulated(amounts: Floats | None = None) -> tuple[Finding, dict[str, FeatureFinding]]:
            return with_segments(self.overall, self.ads, segments.as_counted(amounts), audience, segments.names)

        finding, context = tabulated()
        if sales := segments.sales:
            context = _with_sales(context, tabulated(sales.orders)[1], tabulated(sales.revenue * THOUSANDTHS)[1])
        for column, (name, _) in zip(segments.columns, segments.names.values(), strict=True):
            known = segments.impressions[np.array([bool(value) for value in column.values])[column.by_cell]].sum()
            listed = sum(row.impressions for row in context[name].values.values())
            context[name] = replace(context[name], too_many_values=bool(2 * listed < known))
        return finding, context

    def _audience(self, segments: FileSegments) -> Audience | None:
        if self.overall.leader is None or self.lacks_spread or not self.timeline.clicks.any():
            return None
        quality = fit(Observations.of(self.timeline), QUALITY_PRIOR).quality
        counted = (self.timeline.clicks / np.maximum(self.clicks, 1))[segments.groups, segments.ads]
        counted = np.ones_like(counted) if self.revenue else counted
        if not (audience := Audience.of(segments.as_evidence(quality, counted))):
            return None
        # A campaign's leaders are those of now. A file's are those of the whole file, as its verdict is.
        fair = audience.timeline
        return replace(audience, timeline=Timeline(fair.exposure.sum(axis=0)[None], fair.clicks.sum(axis=0)[None]))

    def pooled(self) -> Rates:
        rates = self._in_reward(self._pooled())
        return rates._replace(rate=self._earned, low=np.minimum(rates.low, self._earned)) if self.revenue else rates

    def adjusted(self) -> Rates | None:
        """The rates if every ad had had the whole file's mix of groups. None where that makes no difference."""
        rates = None if self.lacks_spread else self._adjusted()
        return rates and self._in_reward(rates)

    def _in_reward(self, rates: Rates) -> Rates:
        return Rates(*(self.revenue.unit * self._room * each for each in rates)) if self.revenue else rates

    def _pooled(self) -> Rates:
        shown, dispersion = self.as_shown.impressions.sum(axis=0), Observations.of(self.as_shown).dispersion
        clicks = np.minimum((self.revenue.wins if self.revenue else self.clicks).sum(axis=0), shown)
        rates = np.array([clicks / np.maximum(shown, 1), *intervals(shown / dispersion, clicks / dispersion)])
        if self.revenue:
            losses = np.maximum(-np.array(self.revenue.micros, float), 0) / MICROS / self.revenue.unit
            rates = less_losses(rates, shown / dispersion, losses / dispersion)
        return Rates(*rates)

    def _adjusted(self) -> Rates | None:
        """An interval is that of a plain sample as precise as the adjusted rate is, by the delta method.

        An ad that the verdict leaves out has too little in common with the others, and keeps its pooled rate.
        """
        compared = np.flatnonzero(~np.isin(self.ads, self.overall.not_judged))
        observed, totals = Observations.of(self.timeline).ads(compared), self.timeline.impressions.sum(axis=0)[compared]
        shown, clicks = observed.impressions, observed.clicks.sum(axis=1)
        side_by_side = (np.count_nonzero(shown, axis=1) > 1).any()
        if not clicks.any() or (np.count_nonzero(shown.any(axis=1)) < 2 and not self.weighed) or not side_by_side:
            return None
        fitted = fit(observed, FAINT_PRIOR)
        base_rates = clicks / np.maximum(shown @ fitted.quality, 1e-300)
        if not self.weighed and not mixes_differ(self.impressions[:, compared], base_rates, self.by_visitor):
            return None
        traffic = self.weighed.traffic if self.weighed else shown.sum(axis=1)
        weights = traffic * base_rates
        rate = np.minimum(fitted.quality * weights.sum() / traffic.sum(), 1) * (observed.clicks.sum(axis=0) > 0)
        rates = np.array(self._pooled())
        pooled = rates[0, compared]
        if np.allclose(rate, pooled, rtol=NOTICEABLE, atol=0) and rate.argmax() == pooled.argmax():
            return None
        weights /= weights.sum()
        # The log rate is the ad's log quality, less the mix of them that stands behind the groups' base rates.
        mix = shared_out(shown * fitted.quality, weights).sum(axis=0)
        pull = fitted.curvature.solve(mix)
        variance = fitted.curvature.variances() - 2 * pull + mix @ pull
        variance += observed.usual_dispersion * (weights**2 / np.maximum(clicks, 1)).sum()
        worth = np.minimum(
            1 / (variance * fitted.quality * (rate.max() / fitted.quality.max())), totals / observed.dispersion
        )
        rates[:, compared] = rate, *intervals(worth, worth * rate)
        return Rates(*rates)


def _with_sales(
    context: dict[str, FeatureFinding], orders: dict[str, FeatureFinding], thousandths: dict[str, FeatureFinding]
) -> dict[str, FeatureFinding]:
    """The last two have their amounts in the place of the clicks."""
    for name, feature in context.items():
        for value, row in feature.values.items():
            paid, ordered = thousandths[name].values[value], orders[name].values[value]
            ads: dict[str, dict[str, Any]] = {
                ad: own | {"conversions": ordered.ads[ad]["clicks"], "revenue": paid.ads[ad]["clicks"] / THOUSANDTHS}
                for ad, own in row.ads.items()
            }
            conversions = ordered.clicks
            feature.values[value] = replace(row, ads=ads, conversions=conversions, revenue=paid.clicks / THOUSANDTHS)
    return context
