"""What is known of which ad is best. Its fields are keys of `status --json`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np

from policies.counts.evidence import Counts
from policies.inference.verdict import Outcome
from policies.rewards import DEFAULT_REWARD

# What the leader and the runner-up need before they can be compared. "Company" is time side by side, and "misses" are
# impressions without a click.
Lack = Literal["company", "impressions", "events", "misses", "earnings"]
Wait = Literal["clicks", "orders", "week"]
# Why a campaign will not get the impressions that would settle it: its end, an ad's caps, the pace of its traffic, or
# their number beside those that it has had.
Obstacle = Literal["end", "caps", "pace", "size"]


@dataclass(frozen=True)
class SilentHours:
    """A time in which an ad had next to no clicks where many were due. The times are in ISO 8601."""

    ad: str
    start: str
    end: str | None  # None while it lasts.


@dataclass(frozen=True)
class WrongSplit:
    """A time in which the ads were not shown as often as their logged probabilities say."""

    ad: str  # The one that is furthest short.
    start: str  # Empty for a file without dates.
    end: str | None  # None while it lasts.
    share: float
    due_share: float
    favoured: str | None  # An ad that has too many, if that explains it better.


@dataclass(frozen=True)
class Finding:
    verdict: Outcome = "open"
    leader: str | None = None  # None unless two ads can be compared.
    winner: str | None = None
    chance_best: float | None = None  # The leader's. None if nothing can be compared, or the counts cannot be trusted.
    expected_loss: float | None = None  # From keeping the leader, as a share of its rate.
    took_turns: bool = False  # The ads hardly ran side by side, so those two compare them within the same hour.
    runner_up: str | None = None
    lift: float | None = None  # The leader's rate over the runner-up's, less 1.
    lift_interval: tuple[float, float | None] | None = None  # None for no upper end.
    compared_rates: tuple[float, float] | None = None  # Those two rates, while the ads ran side by side.
    lacks: Lack | None = None
    beaten: list[str] = field(default_factory=list)  # By the leader.
    tied: list[str] = field(default_factory=list)  # With the leader.

    left_out: list[str] = field(default_factory=list)  # Never shown, or no longer running.
    too_few_impressions: list[str] = field(default_factory=list)  # Left out for that.
    ran_alone: list[str] = field(default_factory=list)  # Left out, since they never ran beside the others.
    left_out_ahead: list[str] = field(default_factory=list)  # Of those three kinds, with a higher rate than the leader.
    not_running: list[str] = field(default_factory=list)  # They are judged all the same.
    only_running: str | None = None  # The last ad left, if another was ahead of it.
    was_beaten_by: str | None = None  # The ad that had beaten that one.
    silent_hours: list[SilentHours] = field(default_factory=list)  # Left out of those ads' counts.

    first_day: str | None = None  # Those that it rests on, in ISO 8601.
    last_day: str | None = None
    whole_week: bool = False  # Whether they make one.
    changed: bool = False  # The ads changed against each other, and this rests on what came since.
    favoured_now: str | None = None  # An ad that the latest clicks speak for, against the leader's earlier lead.
    also_leads: str | None = None  # An ad that is better than the leader,
    also_leads_when: str | None = None  # at these times.

    waits_for: Wait | None = None
    only_waits: bool = False  # The counts so far would settle it, but for that.
    settles_on: str | None = None  # The day on which that wait is over.
    impressions_needed: int | None = None  # To settle an open verdict, at the present split.
    impressions_needed_with_prove: int | None = None
    out_of_reach: Obstacle | None = None  # Why the first of those is not given.
    more_to_come: bool = True  # False once the campaign has ended.

    visitors_known: bool = False
    first_views_only: bool = False  # Visitors tire of the ads, so only each one's first view is compared.
    seen_by_few: list[str] = field(default_factory=list)  # Ads shown again and again to a handful of visitors.
    depends_on: list[str] = field(default_factory=list)  # The features whose segments have different best ads.
    among_eligible: bool = False  # Some ads were not eligible for some visitors, and that is allowed for.
    never_beside: list[str] = field(default_factory=list)  # Never eligible for the same visitor as the leader.
    too_many_restricted: bool = False  # It is not known well enough which ads were eligible, so nothing is settled.
    wrong_splits: list[WrongSplit] = field(default_factory=list)  # Those that are over are left out.
    reward: str = DEFAULT_REWARD.name  # What all this is about.

    @property
    def silent_now(self) -> list[str]:
        return [hours.ad for hours in self.silent_hours if hours.end is None]

    @property
    def wrong_split_now(self) -> WrongSplit | None:
        return next((each for each in self.wrong_splits if each.end is None), None)

    @property
    def not_judged(self) -> list[str]:
        return [*self.left_out, *self.too_few_impressions, *self.ran_alone]

    @property
    def too_early(self) -> bool:
        """Whether the leader is only a name, because it has no events beside the runner-up."""
        return self.chance_best is None and self.lift is None and self.lift_interval == (-1, None)

    @property
    def ahead_now(self) -> str | None:
        """The ad to show as leading."""
        return None if self.too_early else self.favoured_now or self.leader

    @property
    def ad_to_keep(self) -> str | None:
        """For a campaign that has ended. None if nothing speaks for any."""
        return self.only_running if self.leader is None else self.ahead_now

    def judged_among(self, ads: Sequence[str]) -> Counts:
        left_out = set(self.not_judged)
        return np.flatnonzero([ad not in left_out for ad in ads])

    def without_forecast(self) -> Self:
        return replace(self, impressions_needed=None, impressions_needed_with_prove=None, out_of_reach=None)

    def without_chance(self) -> Self:
        return replace(self, chance_best=None, expected_loss=None, took_turns=False)

    def withheld(self) -> Self:
        """For when more impressions are not what it takes."""
        return replace(self.without_forecast(), verdict="open", winner=None, beaten=[], tied=[])

    def distrusted(self) -> Self:
        """For when the counts may mislead, however long one waits."""
        return replace(self.withheld().without_chance(), waits_for=None, only_waits=False, settles_on=None)

    def after_the_end(self) -> Self:
        """Clicks and orders may still come, but no further week will."""
        finding = replace(self, more_to_come=False)
        if self.waits_for == "week":
            return replace(finding, waits_for=None, only_waits=False, settles_on=None)
        return finding

    def in_units(self, unit: float) -> Self:
        """Takes the reward that one of the clicks which it was worked out from stands for."""
        rates = self.compared_rates
        return replace(self, compared_rates=rates and (unit * rates[0], unit * rates[1]))
