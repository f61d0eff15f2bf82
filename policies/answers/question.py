"""What is asked of a campaign's counts, and which of them are complete enough to answer."""

from typing import NamedTuple

import numpy as np

from policies.answers.future import OPEN_ENDED, Future
from policies.counts.evidence import Counts, Flags, Timeline
from policies.inference.hazards.ad_delays import OwnDelays
from policies.inference.strata import Span, Strata
from policies.rewards import DEFAULT_REWARD
from policies.rewards.reward import Reward

FEW_CLICKS = 10  # An ad with fewer has not shown how late they come.
LEAST_WAIT_MS, WAITING_SHARE = 300_000, 0.2  # Its impressions wait that long, or that share of the campaign's life.
USUAL_DELAYS = 2  # Where the ads' delays differ, impressions wait for so many times the longest usual one.


class Question(NamedTuple):
    reward: Reward = DEFAULT_REWARD
    span: Span | None = None  # None for the campaign's whole life.
    quiet_until_ms: int = 0  # No further event had come by this time.
    worn: bool = False  # Visitors tire of the ads, and that has favoured some.
    has_refunds: bool = False
    future: Future = OPEN_ENDED

    def now_ms(self, timeline: Timeline) -> int:
        return max(timeline.calendar.now_ms if timeline.calendar else 0, self.quiet_until_ms)

    def waits_ms(self, timeline: Timeline) -> Counts:
        """For each ad, how old an impression must be before it is compared.

        Nothing shows that orders or refunds will not come late, so those get their whole window. Clicks that are late
        for all ads alike favour none.
        """
        calendar, clicks = timeline.calendar, timeline.clicks.sum(axis=0)
        waits_ms = np.zeros(len(clicks), np.int64)
        if calendar and self.reward.needs_conversions:
            return waits_ms + calendar.windows.order_ms
        if not calendar or not timeline.delays:
            return waits_ms
        waits_ms[clicks < FEW_CLICKS] = max(LEAST_WAIT_MS, int(WAITING_SHARE * calendar.life_ms))
        own = OwnDelays.if_different(timeline.delays)
        return waits_ms.clip(int(USUAL_DELAYS * own.longest_usual_ms()) if own else 0, calendar.windows.click_ms)

    def closed(self, timeline: Timeline, strata: Strata) -> Flags:
        """By stratum and ad."""
        waits_ms, now_ms = self.waits_ms(timeline), self.now_ms(timeline)
        waits_ms = waits_ms[:, None]  # Each ad's flags are then contiguous, as its counts are.
        return ((strata.ends_ms <= now_ms - waits_ms) | (waits_ms == 0) | (strata.starts_ms == 0)).T

    def open_counts_mislead(self, timeline: Timeline) -> bool:
        """Whether there is a sign that what is still to come will change how the ads compare."""
        return (self.has_refunds and self.reward.is_money) or OwnDelays.if_different(timeline.delays) is not None


PLAIN = Question()
