"""Thompson sampling made fit for real traffic: late clicks, low rates, many ads, and rates that change.

1. An impression counts only for the share of its clicks that is due.
2. Daily and weekly cycles, outages and other swings common to all ads are taken out. So is the time in which one
   ad's clicks had stopped, and while that lasts the ad is only probed.
3. The prior comes from the campaign: an ad is taken to be as good as the best so far, give or take the spread
   between the ads.
4. Old evidence fades as fast as rates are seen to change.
5. The posterior is sharpened, since Thompson sampling explores more than pays (Chapelle and Li, 2011). The
   hopeful prior is what keeps an unlucky start from ruling out the best ad.

An untried ad gets a trial, where `thompson` would give it nearly everything:

>>> weights(Evidence(np.array([9000, 9000, 9000, 0]), np.array([120, 180, 270, 0]))).round(2)
array([0.  , 0.  , 0.75, 0.25])
"""

from typing import NamedTuple

import numpy as np

from policies.bandits.adaptive.click_delay import delay_factors
from policies.bandits.adaptive.common_swing import common_swing
from policies.bandits.adaptive.cycles import cycle_factors
from policies.bandits.adaptive.drift import Belief, current_belief
from policies.bandits.adaptive.newcomers import cap_trials, find_newcomers
from policies.bandits.adaptive.outages import without_outages
from policies.bandits.adaptive.parameters import DEFAULTS, Parameters
from policies.bandits.adaptive.prior import FLAT, pooled_prior
from policies.bandits.adaptive.probing import held_within
from policies.bandits.adaptive.silent_ads import without_silences
from policies.bandits.policy import Beliefs
from policies.bandits.thompson import chance_of_highest
from policies.counts.evidence import TINY, Evidence, Flags, Floats, Timeline, require_finite

HELD_BEHIND = 3.0  # Clients are told that a held ad's log rate is this far below the worst.


class Posterior(NamedTuple):
    """A Beta distribution of each ad's rate, with its counts multiplied by the sharpness."""

    a: Floats
    b: Floats
    sharpness: float
    on_trial: Flags
    held: Floats  # The share that an ad is held to while its clicks have stopped, or 0.


def weights(evidence: Evidence, parameters: Parameters = DEFAULTS) -> Floats:
    """Raises PolicyFault if the arithmetic gives anything but finite numbers."""
    ads = len(evidence.impressions)
    if not evidence.clicks.any():
        return np.full(ads, 1 / ads)
    a, b, _, on_trial, held = posterior(evidence.timeline(), parameters)
    return split(a, b, on_trial, held, parameters)


def split(a: Floats, b: Floats, on_trial: Flags, held: Floats, parameters: Parameters = DEFAULTS) -> Floats:
    """The ads that are not held share the rest, by the chance of each one's Beta(a, b) being the highest."""
    if not held.any():
        return _from_chances(chance_of_highest(a, b), on_trial, parameters)
    result, is_free = held.copy(), held == 0
    among_free = _from_chances(chance_of_highest(a[is_free], b[is_free]), on_trial[is_free], parameters)
    result[is_free] = (1 - held.sum()) * among_free
    return result


def with_held(beliefs: Beliefs, held: Floats) -> Beliefs:
    """For clients: a held ad keeps its share in every segment, as one on trial does, and gets no other ad's share."""
    if not held.any():
        return beliefs
    is_held = held > 0
    means = np.where(is_held, beliefs.means.min() - HELD_BEHIND, beliefs.means)
    return beliefs._replace(means=means, on_trial=is_held if beliefs.on_trial is None else is_held | beliefs.on_trial)


def _from_chances(chances: Floats, on_trial: Flags, parameters: Parameters) -> Floats:
    result = cap_trials((1 - parameters.even_share) * chances + parameters.even_share / len(chances), on_trial)
    require_finite(result, "adaptive's weight")
    return result


def posterior(timeline: Timeline, parameters: Parameters = DEFAULTS) -> Posterior:
    """The timeline must hold a click."""
    heard, held, suspicion = without_silences(timeline, parameters)
    counted = _posterior_of(timeline, heard, held, parameters)
    if not suspicion:
        return counted
    excused = _posterior_of(timeline, suspicion.excused, held, parameters)
    splits = (split(each.a, each.b, each.on_trial, held, parameters) for each in (counted, excused))
    return counted._replace(held=held_within(suspicion.limits, held, *splits))


def _posterior_of(timeline: Timeline, heard: Timeline, held: Floats, parameters: Parameters) -> Posterior:
    clicks, exposure = corrected_counts(heard, parameters)

    total_exposure = exposure.sum(axis=0)
    prior = pooled_prior(clicks.sum(axis=0), total_exposure, parameters) if parameters.pool_prior else FLAT
    newcomers = find_newcomers(timeline.impressions, timeline.clicks, parameters)
    strengths = np.where(newcomers, min(prior.strength, parameters.newcomer_strength), prior.strength)
    on_trial = newcomers & (total_exposure * prior.rate < parameters.trial_clicks)

    belief, drift = current_belief(clicks, exposure, Belief(strengths, strengths / prior.rate), parameters)
    a, b, sharpness = _sharpened_beta(belief, drift, parameters)
    require_finite(a + b, "adaptive's posterior")
    return Posterior(a, b, sharpness, on_trial, held)


def corrected_counts(timeline: Timeline, parameters: Parameters) -> tuple[Floats, Floats]:
    """Clicks and exposure, by period and ad. Exposure is impressions, scaled by their period's conditions."""
    exposure, clicks, delays = timeline.exposure, timeline.clicks, timeline.delays
    if parameters.allow_for_delay and delays is not None:
        kept, due = delay_factors(clicks, exposure, delays, parameters)
        clicks, exposure = clicks * kept, exposure * kept * due
    if timeline.calendar:
        due = (exposure.sum(axis=1) + TINY) / (timeline.exposure.sum(axis=1) + TINY)
        factors = cycle_factors(timeline.calendar, due, parameters)
        if factors is not None:
            exposure = exposure * factors
    if parameters.drop_outages:
        clicks, exposure = without_outages(clicks, exposure, parameters)
    if parameters.remove_swing:
        exposure = exposure * common_swing(clicks, exposure, parameters)[:, None]
    return clicks, exposure


def _sharpened_beta(belief: Belief, drift: float, parameters: Parameters) -> tuple[Floats, Floats, float]:
    """Multiplying both counts keeps a Beta's mean, and divides its variance by about as much.

    With few ads there is little exploring to save, and a sharp posterior now and then locks onto the loser.
    """
    drifting = 1 if len(belief.clicks) <= parameters.few_ads else drift / (parameters.halfway_drift + drift)
    sharpness = parameters.steady_sharpness + drifting * (parameters.drifting_sharpness - parameters.steady_sharpness)
    misses = np.maximum(belief.exposure - belief.clicks, parameters.least_misses)
    return belief.clicks * sharpness, misses * sharpness, sharpness
