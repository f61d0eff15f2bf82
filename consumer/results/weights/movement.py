"""Whether a campaign's evidence has moved enough to matter, judged from its totals alone.

An ad with k clicks has a rate that is known to about 1 / sqrt(k) of itself. Weights and verdicts depend on rates in
units of that doubt, so events that shift no rate by a good part of it, and do not shrink it, leave them as they are.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

from consumer.learner.campaigns.catalog import Campaign
from consumer.learner.counts.totals import ShardCounts


class Move(NamedTuple):
    """Any one of these makes a move of this size."""

    shift_sigmas: float  # Of an ad's estimated rate.
    growth: float  # Of the evidence on an ad. A fifth shrinks its doubt by a tenth.
    # Old evidence fades once rates change, so the new events are also tested by themselves against the old rate.
    surprise_sigmas: float


NOTICEABLE = Move(0.3, 0.2, 2.5)
LARGE = Move(2, 3, 5)  # It may well reverse a verdict.


class Tally(NamedTuple):
    """A campaign's totals, by declared ad. It has no sales unless they are a part of its reward."""

    impressions: list[int]
    clicks: list[int]
    conversions: list[int]
    micros: list[int]

    @classmethod
    def of(cls, counts: ShardCounts, campaign: Campaign) -> Self:
        slots = campaign.slots_of(campaign.spec.ads)
        impressions, clicks = counts.totals(slots)
        conversions, micros = counts.sales(slots) if campaign.reward.needs_conversions else ([], [])
        return cls(impressions.tolist(), clicks.tolist(), conversions, micros)

    @property
    def responses(self) -> int:
        return sum(self.clicks) + sum(self.conversions)


def has_moved(then: Tally, now: Tally, by: Move = NOTICEABLE) -> bool:
    """Both are of the same ads, with no reset between them."""
    if _rates_have_moved(then.impressions, now.impressions, then.clicks, now.clicks, by):
        return True
    if not now.conversions:
        return False
    if _rates_have_moved(then.impressions, now.impressions, then.conversions, now.conversions, by):
        return True
    if then.micros == now.micros:
        return False
    # Revenue is counted in average orders, so that a large order or refund is as many events.
    order_micros = max(sum(map(abs, then.micros)) / max(sum(then.conversions), 1), 1)
    before, after = ([micros / order_micros for micros in tally.micros] for tally in (then, now))
    return _rates_have_moved(then.impressions, now.impressions, before, after, by)


def has_grown(then: Tally, now: Tally, share: float) -> bool:
    """Whether any ad's impressions have, by that share."""
    return any(after > before * (1 + share) for before, after in zip(then.impressions, now.impressions, strict=True))


def _rates_have_moved(
    shown_then: list[int], shown_now: list[int], won_then: Sequence[float], won_now: Sequence[float], by: Move
) -> bool:
    """Each ad starts from one win at the campaign's rate, so that a new ad has a rate too."""
    shown_per_win = (sum(shown_then) + 2) / (abs(sum(won_then)) + 1)
    all_expected = 0.0
    for shown, shown_after, won, won_after in zip(shown_then, shown_now, won_then, won_now, strict=True):
        if shown_after == shown and won_after == won:
            continue
        evidence = abs(won) + 1
        expected = max(shown_after - shown, 0) * evidence / (shown + shown_per_win)
        excess = won_after - won - expected
        has_shifted = abs(excess) >= by.shift_sigmas * math.sqrt(evidence)
        if has_shifted or expected >= by.growth * evidence or _is_a_surprise(excess, expected, by):
            return True
        all_expected += expected
    return _is_a_surprise(sum(won_now) - sum(won_then) - all_expected, all_expected, by)


def _is_a_surprise(excess: float, expected: float, by: Move) -> bool:
    return abs(excess) >= by.surprise_sigmas * math.sqrt(expected + 1)
