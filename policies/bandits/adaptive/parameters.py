"""Every number that `adaptive` depends on, and how to switch each of its parts off."""

from dataclasses import dataclass, replace
from math import inf
from typing import Any


@dataclass(frozen=True)
class Parameters:
    # Click delay.
    allow_for_delay: bool = True
    delay_padding: float = 0.02  # The share of all impressions that is added to those old enough to show a delay.
    least_due: float = 0.001  # No period counts for less than this share of its impressions.
    ahead_sigmas: float = 2.0  # By how many standard deviations a period's clicks must exceed what is due.
    common_delay_clicks: float = 2.0  # What the delays of all ads are worth beside an ad's own.
    reaching_share: float = 0.05  # Of an ad's impressions, that must be old enough for a delay to show.
    unseen_doublings: float = 2.0  # For how long an ad's delays may go on beyond the campaign's age.
    delay_doubt: float = 0.7  # The error in a slow ad's correction, as a share of it.

    # Outages.
    drop_outages: bool = True
    silence_clicks: float = 5.0  # No click where more than this were expected is an outage, if it lasts until now.
    past_silence_clicks: float = 12.0  # The same, if clicks have come since.
    thin_share: float = 0.85  # A period beside an outage was hit too if it has less than this share of its clicks.
    leader_share: float = 0.5  # An ad that was due more than this share of the missing clicks may be their cause.

    # Silent ads.
    drop_silences: bool = True
    probing_share: float = 0.1  # Of the traffic, for an ad whose clicks have stopped.
    probing_clicks: float = 20.0  # Its share is at most this over the campaign's clicks since they stopped.
    launch_probing_clicks: float = 4.0  # The same for an ad that is flagged as never clicked.
    recovering_share: float = 0.5  # The most that it rises to while they seem to be coming back.
    witness_share: float = 0.1  # For the other ads, while they have had too little to show that theirs still come.
    witness_after_ms: float = 10_000  # They get it once a leader's clicks have been clearly missing for so long.

    # Cycles.
    cycle_after_ms: float = 6 * 3_600_000  # A younger campaign has none.
    cycle_days: int = 35  # They are learned from so many, and are allowed for in those.
    cycle_prior_clicks: float = 30.0  # What the belief that an hour is like any other is worth.
    cycle_fit_rounds: int = 3
    widest_cycle: float = 2.5  # No hour is taken to be more times better or worse than the usual one,
    widest_day: float = 1.15  # and no single day more than this, beside the days around it.
    trend_days: int = 2  # So many on each side.

    # Common swing.
    remove_swing: bool = True
    swing_window_clicks: float = 40.0  # The swing is averaged over this many expected clicks on each side.
    swing_prior_clicks: float = 15.0  # What the belief that there is no swing is worth.
    swing_log_odds: float = 4.0  # The evidence at which a swing is as likely as none.
    swing_trough: float = 0.8  # A run of periods with a swing below this is a trough.
    swing_sigmas: float = 2.0  # The standard deviations by which a trough may be deeper than the other ads show.
    swing_fit_rounds: int = 2

    # Prior. Its strength is its worth in clicks: the ads' rates differ by about 1 / sqrt(strength) of their mean.
    pool_prior: bool = True
    strengths: tuple[float, ...] = (0.5, 1, 2, 4, 8, 16, 32)  # The candidates, equally likely at first.
    prior_fit_rounds: int = 2
    hopeful_ads: int = 10  # With more ads than this, missing one costs less, and the prior moves towards their mean.

    # New ads.
    newcomer_after_clicks: float = 50.0  # An ad first shown after the campaign had this many clicks is a newcomer.
    newcomer_strength: float = 3.0  # The most that its prior is worth, however alike the other ads are.
    trial_clicks: float = 6.0  # It gets at most an even share until this many clicks are due at the prior's rate.

    # Drift and jumps.
    stages: int = 12  # Rates are taken as steady within each of this many equal parts of the exposure.
    drifts: tuple[float, ...] = (0, 0.005, 0.02, 0.08, 0.3)  # Variances of a log rate over the campaign's life.
    drift_prior: tuple[float, ...] = (0.8, 0.08, 0.07, 0.04, 0.01)  # How likely each is held to be at first.
    jump_variances: tuple[float, ...] = (0.05, 0.4)  # Of a sudden change in a log rate.
    jump_log_odds: float = 6.0  # The prior log odds against each jump.

    # From belief to weights.
    steady_sharpness: float = 3.0  # What the posterior's counts are multiplied by when nothing drifts.
    drifting_sharpness: float = 1.7  # The same, in the limit of fast drift.
    few_ads: int = 3  # With no more than this, the drifting sharpness always applies.
    halfway_drift: float = 0.01  # The drift that puts the sharpness halfway between the two.
    least_misses: float = 0.5  # Keeps the Beta distribution proper when an ad's corrected rate reaches 1.
    even_share: float = 0.002  # Spread evenly, so that no ad is ever ruled out.

    def without(self, part: str) -> "Parameters":
        """The same, with one of PARTS switched off."""
        return replace(self, **PARTS[part])


DEFAULTS = Parameters()

# Each part, and the values that switch it off.
PARTS: dict[str, dict[str, Any]] = {
    "click delay": {"allow_for_delay": False},
    "outages": {"drop_outages": False},
    "silent ads": {"drop_silences": False},
    "cycles": {"cycle_after_ms": inf},
    "common swing": {"remove_swing": False},
    "pooled prior": {"pool_prior": False},
    "hope": {"hopeful_ads": 0},
    "newcomer prior": {"newcomer_strength": inf},
    "trial": {"trial_clicks": 0},
    "drift": {"drifts": (0,), "drift_prior": (1,)},
    "jumps": {"jump_log_odds": inf},
    "sharpening": {"steady_sharpness": 1, "drifting_sharpness": 1},
    "care with few ads": {"few_ads": 0},
    "even share": {"even_share": 0},
}
