"""What a policy is given, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from policies.counts.kinds import CLICKS

if TYPE_CHECKING:
    from policies.counts.calendar import Calendar

TICK_MS = 30_000  # The shortest period of a history.
TINY = 1e-9  # Added to a sum that may be zero, before dividing by it. It is no part of any model.

Counts = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Term = tuple[int, ...]  # The place of a feature, or those of a pair.


class Delays(NamedTuple):
    """What a campaign has shown of how late its clicks come. It covers all its ads, eligible or not."""

    clicks: Counts  # In each bin of delay, as delays.py has them.
    ages_ms: Floats  # How long the clicks of each period have had to arrive.
    dated: Flags  # Whether each period's impressions have a known time.
    counts: Counts  # By period, then impressions or clicks, then ad.
    by_ad: Counts | None = None  # By bin and ad, for the bins up to the last that is used.
    ads: Counts | None = None  # The places of the timeline's ads.
    window_ms: float = np.inf  # No longer delay counts.
    age_errors_ms: Floats | float = 0  # An impression may be so much older or younger than its period.

    def of_ads(self, ads: Counts | slice) -> "Delays":
        return self if self.ads is None else self._replace(ads=self.ads[ads])


class PolicyFault(ArithmeticError):
    """A policy could not compute finite weights. The same evidence will fail again, so retrying does not help."""


def require_finite(values: Floats, name: str) -> None:
    """Takes a value for each ad."""
    if not np.isfinite(values).all():
        faulty = np.count_nonzero(~np.isfinite(values))
        raise PolicyFault(f"{name} is not finite for {faulty} of {values.size} ads")


class Draws(NamedTuple):
    """What impressions said about how they were drawn; see tags.py. Each is None until one has said it."""

    held_out: NDArray[Any] | None = None  # By period, then impressions or clicks, of all ads together.
    by_visitor: Counts | None = None  # Impressions or clicks, then by ad, then by group of visitors.
    by_probability: Counts | None = None  # The same, by band of probability.
    held_out_by_ad: Counts | None = None  # `held_out` with a last axis for the ads. Format 2 did not keep it.

    def of_ads(self, ads: Counts | slice) -> "Draws":
        tables = (None if table is None else table[:, ads] for table in (self.by_visitor, self.by_probability))
        by_visitor, by_probability = tables
        held_out_by_ad = None if self.held_out_by_ad is None else self.held_out_by_ad[..., ads]
        return Draws(self.held_out, by_visitor, by_probability, held_out_by_ad)


class Segmented(NamedTuple):
    """A campaign's counts by segment; see segments.py."""

    tables: dict[Term, Counts]
    epochs: Counts  # Of each period.
    ads: Counts  # The columns of the tables that the timeline's ads have.
    mix: dict[Term, Floats] = {}  # For single features: each value's share of each period's impressions.
    # The kind of count that stands for the timeline's clicks, and how much of it is one.
    wins: tuple[int, float] = (CLICKS, 1.0)
    absent: dict[Term, Counts] = {}  # For single features: the impressions by value and by the ad that was missing.
    slots: Counts | None = None  # By period, kind of count, slot on the page and ad, of all the campaign's ads.

    @property
    def in_epoch(self) -> Flags:
        """By epoch and period. A product with it sums periods into epochs."""
        return self.epochs == np.arange(len(next(iter(self.tables.values()))))[:, None]


class BySlot(NamedTuple):
    """How a timeline's counts divide among the slots on the page."""

    shares: Floats  # Of the exposure and of the clicks, then by period, slot and ad.
    inflation: Floats  # The part of each ad's that comes from not knowing what the slots are worth.


class PairRows(NamedTuple):
    """Rows by period and pair of ads, oldest first. An ad is given by its place in the history."""

    periods: Counts
    firsts: Counts
    seconds: Counts
    counts: NDArray[Any]


class Absences(NamedTuple):
    """Which ads were not eligible; see absences.py. It covers all the campaign's ads."""

    shown: PairRows
    together: PairRows
    totals: Floats  # By period, kind of count and ad.
    ads: Counts  # The places of the timeline's ads.
    unlisted: Floats  # By period and place, the impressions that were restricted in a way that is not known.
    wins: int = CLICKS  # The kind of count that stands for the timeline's clicks.


class Overlap(NamedTuple):
    """Where two ads could both have been shown; see policies/eligibility/."""

    kept: PairRows  # The shares of the first ad's exposure and of its clicks for which the second was eligible.
    together: PairRows
    worth: Floats  # By period and place: the factor that the exposure has for who could see the ad.
    telling: Flags  # By place: whether the ad is eligible for a better or a worse audience.
    missing: Floats  # By period and place: the share of the exposure for which the ad was missing.
    errors: Floats  # For each of the timeline's ads, the parts that some independent errors have in its log worth.
    periods: Counts  # The period of each of the timeline's rows,
    ads: Counts  # and the place of each of its ads.

    def of_ads(self, ads: Counts) -> "Overlap":
        return self._replace(errors=self.errors[ads], ads=self.ads[ads])

    def of_periods(self, periods: Counts | slice) -> "Overlap":
        return self._replace(periods=self.periods[periods])

    def beside(self, first: int, rivals: Counts) -> Floats:
        """What is kept of the first ad's counts and of each rival's, then exposure or clicks, by period and rival.

        Where both were eligible, an ad with an audience of its own has shared that with its rival. The worth of their
        whole audiences then does not apply.
        """
        rows, place = self.kept, self.ads[first]
        kept = np.ones((2, 2, *self.missing.shape))
        for side, (own, other) in enumerate([(rows.firsts, rows.seconds), (rows.seconds, rows.firsts)]):
            at = np.flatnonzero(own == place)
            kept[side, :, rows.periods[at], other[at]] = rows.counts[at]
        shared_audience = self.telling | self.telling[place]
        kept[0, 0] /= np.where(shared_audience, self.worth[:, [place]], 1)
        kept[1, 0] /= np.where(shared_audience, self.worth, 1)
        return kept[:, :, self.periods][..., self.ads[rivals]]


class Views(NamedTuple):
    """Of a campaign whose conversions need no click. Both are by period and ad."""

    shown: Floats  # The impressions since conversions were first read.
    conversions: Floats  # Those that followed no click.

    def of_ads(self, ads: Counts | slice) -> "Views":
        return Views(self.shown[:, ads], self.conversions[:, ads])


class Funnel(NamedTuple):
    """What the ads sold; see sales.py. The last axis of each table is the ads'."""

    clicks: Floats  # By period. Those whose conversions could count.
    conversions: Floats
    revenue: Floats
    by_group: Floats  # Conversions or revenue, by group of visitors.
    by_size: Floats  # Orders less refunds or their revenue, by size.
    held_out: Floats  # By period, then conversions or revenue, of all ads together.
    delays: Delays | None
    has_refunds: bool = False
    views: Views | None = None  # None if every conversion needs a click.
    held_out_by_ad: Floats | None = None  # None until the holdout has had a conversion.

    @property
    def tries(self) -> Floats:
        """By period and ad: what a conversion can follow."""
        return self.views.shown if self.views else self.clicks

    def of_ads(self, ads: Counts | slice) -> "Funnel":
        clicks, conversions, revenue, by_group, by_size = (table[..., ads] for table in self[:5])
        delays = self.delays and self.delays.of_ads(ads)
        views = self.views and self.views.of_ads(ads)
        held_out_by_ad = None if self.held_out_by_ad is None else self.held_out_by_ad[..., ads]
        tables = clicks, conversions, revenue, by_group, by_size, self.held_out
        return Funnel(*tables, delays, self.has_refunds, views, held_out_by_ad)


class Timeline(NamedTuple):
    """Counts with a row per period of event time, oldest first, and a column per ad."""

    impressions: Floats
    clicks: Floats
    delays: Delays | None = None  # None if no click has been late.
    draws: Draws = Draws()
    undated: int = 0  # So many periods at the start hold counts that were imported without a history.
    funnel: Funnel | None = None
    segments: Segmented | None = None
    worth: Floats | None = None  # Of each period's and ad's impressions, beside an even mix of the segments.
    inflation: Floats | None = None  # The factor on each ad's variance, since that worth is only estimated.
    by_slot: BySlot | None = None  # Of all the ads, and only for the gain.
    absences: Absences | None = None
    overlap: Overlap | None = None  # Worked out from the absences, together with their part of the worth.
    calendar: "Calendar | None" = None  # Only while the rows are a history's periods.

    @property
    def exposure(self) -> Floats:
        return self.impressions if self.worth is None else np.maximum(self.impressions * self.worth, self.clicks)

    def of_ads(self, ads: Counts) -> "Timeline":
        return self._replace(
            impressions=self.impressions[:, ads],
            clicks=self.clicks[:, ads],
            delays=self.delays and self.delays.of_ads(ads),
            draws=self.draws.of_ads(ads),
            funnel=self.funnel and self.funnel.of_ads(ads),
            segments=self.segments and self.segments._replace(ads=self.segments.ads[ads]),
            worth=None if self.worth is None else self.worth[:, ads],
            inflation=None if self.inflation is None else self.inflation[ads],
            by_slot=None,
            absences=self.absences and self.absences._replace(ads=self.absences.ads[ads]),
            overlap=self.overlap and self.overlap.of_ads(ads),
            calendar=self.calendar and self.calendar._replace(ads=self.calendar.ads[ads]),
        )

    def evidence(self) -> "Evidence":
        impressions, clicks = (counts.sum(axis=0).astype(np.int64) for counts in (self.impressions, self.clicks))
        return Evidence(impressions, clicks, lambda: self, self.absences is not None)


@dataclass(frozen=True)
class Evidence:
    """One entry per eligible ad, of which there is at least one. No ad has more clicks than impressions."""

    impressions: Counts
    clicks: Counts
    over_time: Callable[[], Timeline] | None = None
    has_absences: bool = False  # Whether its timeline may have, which is known without making that.

    def timeline(self) -> Timeline:
        if self.over_time:
            return self.over_time()
        return Timeline(self.impressions[None].astype(np.float64), self.clicks[None].astype(np.float64))
