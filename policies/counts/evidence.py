"""What a policy is given, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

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

    def of_ads(self, ads: Counts | slice) -> "Draws":
        tables = (None if table is None else table[:, ads] for table in (self.by_visitor, self.by_probability))
        return Draws(self.held_out, *tables)


class Segmented(NamedTuple):
    """A campaign's counts by segment; see segments.py."""

    tables: dict[Term, Counts]
    epochs: Counts  # Of each period.
    ads: Counts  # The columns of the tables that the timeline's ads have.
    mix: dict[Term, Floats] = {}  # For single features: each value's share of each period's impressions.
    wins: tuple[int, float] = (
        1,
        1.0,
    )  # The kind of count that stands for the timeline's clicks, and how much of it is one.


class Funnel(NamedTuple):
    """What followed the clicks; see sales.py. The last axis of each table is the ads'."""

    clicks: Floats  # By period. Those whose conversions could count.
    conversions: Floats
    revenue: Floats
    by_group: Floats  # Conversions or revenue, by group of visitors.
    by_size: Floats  # Orders less refunds or their revenue, by size.
    held_out: Floats  # By period, then conversions or revenue, of all ads together.
    delays: Delays | None

    def of_ads(self, ads: Counts | slice) -> "Funnel":
        clicks, conversions, revenue, by_group, by_size = (table[..., ads] for table in self[:5])
        return Funnel(clicks, conversions, revenue, by_group, by_size, self.held_out, self.delays)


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

    @property
    def exposure(self) -> Floats:
        return self.impressions if self.worth is None else np.maximum(self.impressions * self.worth, self.clicks)

    def of_ads(self, ads: Counts) -> "Timeline":
        return self._replace(
            impressions=self.impressions[:, ads],
            clicks=self.clicks[:, ads],
            draws=self.draws.of_ads(ads),
            funnel=self.funnel and self.funnel.of_ads(ads),
            segments=self.segments and self.segments._replace(ads=self.segments.ads[ads]),
            worth=None if self.worth is None else self.worth[:, ads],
            inflation=None if self.inflation is None else self.inflation[ads],
        )

    def evidence(self) -> "Evidence":
        impressions, clicks = (counts.sum(axis=0).astype(np.int64) for counts in (self.impressions, self.clicks))
        return Evidence(impressions, clicks, lambda: self)


@dataclass(frozen=True)
class Evidence:
    """One entry per eligible ad, of which there is at least one. No ad has more clicks than impressions."""

    impressions: Counts
    clicks: Counts
    over_time: Callable[[], Timeline] | None = None

    def timeline(self) -> Timeline:
        if self.over_time:
            return self.over_time()
        return Timeline(self.impressions[None].astype(np.float64), self.clicks[None].astype(np.float64))
