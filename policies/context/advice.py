"""`adaptive` with context: the weights for the whole audience, and how each segment departs from them."""

from collections.abc import Sequence

import numpy as np

from policies.bandits.adaptive.parameters import DEFAULTS
from policies.bandits.adaptive.policy import posterior, split, with_held
from policies.bandits.policy import Advice, Beliefs, Departure
from policies.context import slots
from policies.context.eligible import among_eligible
from policies.context.fit import SegmentFit
from policies.context.margins import Margins
from policies.context.skews import skews_of
from policies.counts.evidence import TINY, Absences, Floats, Segmented, Term, Timeline
from policies.counts.kinds import IMPRESSIONS
from policies.eligibility.doubts import trust, with_doubts
from policies.inference.observations import Observations
from policies.inference.reuse import reusable
from policies.inference.sums import row_sums


def fit_clicks(timeline: Timeline) -> SegmentFit | None:
    if not timeline.segments or not timeline.clicks.any():
        return None
    dispersion = Observations.of(timeline).usual_dispersion
    return _fit(timeline.segments, timeline.absences, timeline.impressions, timeline.clicks, dispersion)


@reusable
def _fit(
    segments: Segmented, absences: Absences | None, shown: Floats, clicks: Floats, dispersion: float
) -> SegmentFit:
    margins = Margins.of(segments, shown, clicks)
    return SegmentFit(margins.divided(dispersion), skews_of(absences, segments, margins, IMPRESSIONS, shown, clicks))


def adjusted(timeline: Timeline, fit: SegmentFit, terms: list[Term]) -> Timeline:
    """As if every impression had gone to the same mix of segments. The terms are those whose effects count."""
    assert timeline.segments
    epochs, shown = timeline.segments.epochs, timeline.impressions
    # An ad's own mix is known by epoch. Within one, it is taken to move as the whole campaign's does.
    common = np.ones_like(shown)
    for term, shares in timeline.segments.mix.items():
        base = fit.parts[term].base
        mean = (base[0] + shares @ (base[1 : shares.shape[1] + 1] - base[0]))[:, None]
        common *= slots.mean_factors(timeline, fit, mean) if term == slots.SLOT else mean
    by_epoch = fit.worth(terms)
    in_epoch = timeline.segments.in_epoch.astype(np.float64)
    by_epoch = by_epoch * (in_epoch @ shown + TINY) / (in_epoch @ (shown * common) + TINY)
    worth = by_epoch[epochs] * common
    return timeline._replace(
        worth=worth * timeline.impressions.sum() / np.vdot(timeline.impressions, worth),
        inflation=fit.inflation() * (1 if timeline.inflation is None else timeline.inflation),
    )


def fair(timeline: Timeline, fit: SegmentFit | None, terms: list[Term] | None = None) -> Timeline:
    """Adjusted for segments, slots and eligibility. The open terms count, unless others are given."""
    if not fit:
        return among_eligible(timeline)
    terms = fit.open if terms is None else terms
    return among_eligible(adjusted(timeline, fit, terms), fit, terms)


def departures(fits: Sequence[SegmentFit | None], sharpness: float) -> dict[Term, Departure]:
    """Of the product of several rates. The first fit is that of the clicks."""
    found: dict[Term, Departure] = {}
    for fit in filter(None, fits):
        for term, part in fit.parts.items():
            if part.variances is not None and fits[0]:
                effects, variances, _ = found.get(term, (0, 0, 0))
                tries = row_sums(fits[0].margins.tries(term).sum(axis=0))
                found[term] = Departure(effects + part.effects, variances + part.variances / sharpness, tries)
    return found


def advise(timeline: Timeline) -> Advice:
    """The timeline must hold a click."""
    fit = fit_clicks(timeline)
    timeline = fair(timeline, fit)
    a, b, sharpness, on_trial, held = posterior(timeline)
    beliefs = with_doubts(Beliefs.from_beta(a, b, DEFAULTS.even_share, on_trial), [timeline.overlap], sharpness)
    kept = trust(beliefs)
    return Advice(split(a * kept, b * kept, on_trial, held), with_held(beliefs, held), departures([fit], sharpness))
