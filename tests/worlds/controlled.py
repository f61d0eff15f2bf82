"""The campaigns of weeks.py with a control, judged by their lifts and their gain."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tests.worlds import weeks
from tests.worlds.weeks import Sales, Weeks, times, weekly

FIVE_ADS = [0.02, 0.024, 0.02, 0.022, 0.016]
PROMPT_SALES = Sales((0.1, 0.1, 0.12), (2, 2, 2), (0, 0, 0))
# In these the ads keep their ratios, so each lift has one true value.
STEADY = {
    "five equal ads": Weeks(times([0.02] * 5, weekly), 21, 50_000, 4, 24),
    "five ads": Weeks(times(FIVE_ADS, weekly), 21, 50_000, 4, 24),
    "a starved control": Weeks(times([0.01, 0.02, 0.022], weekly), 21, 50_000, 4, 24),
    "paused on day 5": Weeks(times(FIVE_ADS, weekly), 21, 50_000, 4, 24, may_run=lambda h: [h < 96, *[True] * 4]),
    "added on day 8": Weeks(times(FIVE_ADS, weekly), 21, 50_000, 4, 24, may_run=lambda h: [h >= 168, *[True] * 4]),
    "equal revenue": Weeks(
        times([0.02] * 3, weekly),
        21,
        100_000,
        4,
        48,
        sales=PROMPT_SALES._replace(per_click=(0.1,) * 3),
        reward="revenue",
    ),
    "revenue": Weeks(times([0.02, 0.024, 0.02], weekly), 21, 100_000, 4, 48, sales=PROMPT_SALES, reward="revenue"),
    **{name: world for name, world in weeks.WORLDS.items() if name != "fading"},
}
MOVING = {"fading": weeks.WORLDS["fading"], **weeks.MOVING}


class Judged(NamedTuple):
    lifts_held: bool  # All of them, at every look.
    gain_given: bool
    gain_held: bool  # At the end. It does if none is given.
    gain_shown: bool  # Its interval leaves out 0.


def judged(world: Weeks, policy: str, holdout: float, seed: int, control: int = 0) -> Judged:
    run, lifts_held = weeks.Run(replace(world, control=control, holdout=holdout), policy, seed), True
    for _ in run.play():
        answers, true_lifts = run.answers(), run.worth / run.worth[control] - 1
        for ad, (_, low, high) in answers.lifts.by_ad.items():
            lifts_held &= bool(low - 1e-9 <= true_lifts[int(ad)] <= (np.inf if high is None else high + 1e-9))
    if not answers.gain:
        return Judged(lifts_held, False, True, False)
    _, low, high = answers.gain.estimate
    return Judged(lifts_held, True, bool(low - 1e-6 <= run.gain <= high + 1e-6), bool(low > 0 or high < 0))
