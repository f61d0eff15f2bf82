"""Campaigns of weeks whose leader falls behind long after `adaptive` has starved its rivals."""

from typing import NamedTuple

import numpy as np

from policies.counts.zone import DAY_MS
from policies.inference.strata import Span
from tests.worlds.weeks import MONDAY_MS, Run, Weeks, weekly

DAYS, FALLS_AFTER_DAYS = 18, 11
NEW_BEST = "1"
SPANS = [(0, DAYS), (3, 13), (5, DAYS)]  # In days. The first is the whole campaign.


def falling(before: float, after: float, per_day: int, step_hours: float) -> Weeks:
    def rates(hour, _):
        return np.array([before if hour < 24 * FALLS_AFTER_DAYS else after, 0.06, 0.04]) * weekly(hour)

    return Weeks(rates, DAYS, per_day, step_hours, 24)


WORLDS = {
    "10% to 3%, 4,200 a day": falling(0.1, 0.03, 4_200, 4),
    "10% to 3%, 100,000 a day": falling(0.1, 0.03, 100_000, 2),
    "8% to 4.5%, 4,200 a day": falling(0.08, 0.045, 4_200, 4),
    "8% to 4.5%, 100,000 a day": falling(0.08, 0.045, 100_000, 2),
}


class Afterwards(NamedTuple):
    keeps_the_best_soon: bool  # If the campaign ended two days after the fall,
    keeps_the_best_later: bool  # or a week after it.
    wins_a_span_that_it_trailed: bool  # The new best ad, which was behind on eight of its ten days.
    gains_held: float  # The share of the spans.


def afterwards(world: Weeks, seed: int) -> Afterwards:
    run, gained, kept_soon = Run(world, "adaptive", seed), [0.0], None
    for hour in run.play():
        gained.append(run.gain)
        if hour == 24 * (FALLS_AFTER_DAYS + 2):
            kept_soon = run.answers().finding.ad_to_keep
    answers = [run.answers(Span(MONDAY_MS + a * DAY_MS, MONDAY_MS + b * DAY_MS) if a else None) for a, b in SPANS]
    held = [
        each.gain.estimate.low <= gained[end] - gained[start] <= each.gain.estimate.high
        for each, (start, end) in zip(answers, SPANS, strict=True)
    ]
    kept_later, winner = answers[0].finding.ad_to_keep, answers[1].finding.winner
    return Afterwards(kept_soon == NEW_BEST, kept_later == NEW_BEST, winner == NEW_BEST, float(np.mean(held)))
