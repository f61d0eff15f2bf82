"""What the stages of the funnel have in common. A stage has tries and wins, such as clicks and their conversions."""

from typing import NamedTuple

import numpy as np

from policies.bandits.adaptive.drift import Belief, current_belief
from policies.bandits.adaptive.parameters import DEFAULTS
from policies.bandits.adaptive.policy import corrected_counts, posterior
from policies.context.advice import fair, fit_clicks
from policies.context.fit import SegmentFit
from policies.context.margins import Margins
from policies.context.skews import skews_of
from policies.counts.evidence import TINY, Flags, Floats, Overlap, Timeline
from policies.funnel.pooling import Factor

FAINT_PRIOR = 0.5  # In conversions. It lets drift be followed, and is taken out again before the ads are pooled.
LEAST_FOR_CONTEXT = 20  # Conversions.


class Stage(NamedTuple):
    factor: Factor
    fit: SegmentFit | None = None
    overlap: Overlap | None = None


class Clicking(NamedTuple):
    stage: Stage
    exposure: Floats  # By period and ad: the impressions, adjusted for who saw them.
    on_trial: Flags
    held: Floats


class Converting(NamedTuple):
    """The stages whose product is the conversions per impression, and the ads whose share is limited."""

    stages: list[Stage]
    on_trial: Flags
    held: Floats


def clicking(timeline: Timeline) -> Clicking:
    """The timeline must hold a click."""
    fit = fit_clicks(timeline)
    timeline = fair(timeline, fit)
    a, b, sharpness, on_trial, held = posterior(timeline)
    factor = Factor(np.log(a / (a + b)), sharpness * b / (a + b) / a)
    return Clicking(Stage(factor, fit, timeline.overlap), timeline.exposure, on_trial, held)


def current_counts(timeline: Timeline) -> tuple[Floats, Floats]:
    """Each ad's wins and the tries that they are due from, as far as they still tell of the present."""
    wins, exposure = corrected_counts(timeline, DEFAULTS)
    strengths = np.full(wins.shape[1], FAINT_PRIOR)
    prior = Belief(strengths, strengths * (exposure.sum() + TINY) / wins.sum())
    belief, _ = current_belief(wins, exposure, prior, DEFAULTS)
    return np.maximum(belief.clicks - prior.clicks, 0), np.maximum(belief.exposure - prior.exposure, 0)


def has_enough_for_context(timeline: Timeline) -> bool:
    return bool(timeline.segments and timeline.funnel and timeline.funnel.conversions.sum() >= LEAST_FOR_CONTEXT)


def fit_segments(
    timeline: Timeline, tried: int, tries: Floats, wins: Floats, unit: float = 1, spread: float = 1
) -> SegmentFit:
    """The wins are the kind of count that follows the tries."""
    segments = timeline.segments
    assert segments
    margins = Margins.of(segments._replace(wins=(tried + 1, unit)), tries, wins, tried)
    absences = timeline.absences and timeline.absences._replace(wins=tried + 1)
    skews = skews_of(absences, segments, margins, tried, tries / spread, np.maximum(wins, 0) / spread)
    return SegmentFit(margins.divided(spread), skews)


def worth(timeline: Timeline, fit: SegmentFit | None) -> Floats | float:
    return fit.worth(fit.open)[timeline.segments.epochs] if fit and timeline.segments else 1.0
