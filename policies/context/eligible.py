"""Allows for eligibility on top of context and slots, so that what those explain is not allowed for twice."""

import numpy as np

from policies.context.factors import mean_over_codes
from policies.context.fit import SegmentFit
from policies.context.missing import missing_by_ad, missing_by_cell, missing_by_segment
from policies.counts.evidence import TINY, Absences, Floats, Overlap, Segmented, Term, Timeline
from policies.counts.kinds import BY_SLOT, IMPRESSIONS
from policies.counts.parts.segments import PAGE_SLOT
from policies.counts.tables import grown
from policies.eligibility.fit import EligibilityFit, fit_eligibility, shares_missing
from policies.inference.observations import Observations

MOST_REFINED, LEAST_GAP = 8, 0.1  # The gap is in the log of a mean factor.


def among_eligible(timeline: Timeline, fit: SegmentFit | None = None, terms: list[Term] | None = None) -> Timeline:
    """If the timeline is adjusted for segments, it takes their fit and the terms whose effects count."""
    if not timeline.absences or not timeline.clicks.any():
        return timeline
    dispersion = Observations.of(timeline).usual_dispersion
    shares = _tries_missing(timeline.absences, IMPRESSIONS, timeline.segments, fit, terms or [])
    worth, overlap, _ = fit_eligibility(
        timeline.absences, IMPRESSIONS, timeline.exposure, timeline.clicks, shares, dispersion
    )
    return timeline._replace(worth=worth if timeline.worth is None else worth * timeline.worth, overlap=overlap)


def fit_stage(
    timeline: Timeline, fit: SegmentFit | None, tried: int, tries: Floats, wins: Floats
) -> tuple[Floats, Overlap | None]:
    """For a later stage of the funnel, whose wins are the kind of count after its tries. Returns those adjusted."""
    if not timeline.absences:
        return tries, None
    absences = timeline.absences._replace(wins=tried + 1)
    shares = _tries_missing(absences, tried, timeline.segments, fit, fit.open if fit else [])
    found: EligibilityFit = fit_eligibility(absences, tried, tries, wins, shares, dispersion=1)
    return tries * found.worth, found.overlap


def _tries_missing(
    absences: Absences, tried: int, segments: Segmented | None, fit: SegmentFit | None, terms: list[Term]
) -> Floats:
    shares = shares_missing(absences, tried)
    if not (segments and fit):
        return shares
    if tried == IMPRESSIONS and segments.slots is not None and (PAGE_SLOT,) in fit.parts:
        shares = _by_slots(absences, segments, fit.parts[PAGE_SLOT,].base)
    odds = np.ones(len(shares))
    for term in segments.absent.keys() & fit.parts.keys():
        part = fit.parts[term]
        factors = part.factors if term in terms else part.base_by_ad
        odds *= _missing_over_eligible(absences, segments, term, tried, fit.margins.tries(term), factors)
    missing, eligible = shares * odds, 1 - shares
    return missing / (missing + eligible)


def _by_slots(absences: Absences, segments: Segmented, base: Floats) -> Floats:
    """An ad has the better slots while its rivals are missing."""
    assert segments.slots is not None
    shown, slots = absences.shown, min(segments.slots.shape[2], len(base) - 1)
    gaps = base[1 : slots + 1] - base[0]
    counts = grown(shown.counts, (0, BY_SLOT + slots))
    missing = base[0] * counts[:, IMPRESSIONS] + counts[:, BY_SLOT : BY_SLOT + slots] @ gaps
    totals = base[0] * absences.totals[:, IMPRESSIONS] + np.einsum(
        "psa,s->pa", segments.slots[:, IMPRESSIONS, :slots], gaps
    )
    return np.clip(missing / (totals[shown.periods, shown.firsts] + TINY), 0, 1)


def _missing_over_eligible(
    absences: Absences, segments: Segmented, term: Term, tried: int, tries: Floats, factors: Floats
) -> Floats:
    """For each row: an ad's mean factor of one feature where the other ad was missing, over that where it was not.

    `tries` are by epoch, code and ad. For the ads whose absence goes most with the feature, it matters which ad was
    shown. Any other is taken to be missing as often within a segment, whichever was.
    """
    shown = absences.shown
    others, other_of = np.unique(shown.seconds, return_inverse=True)
    missing = missing_by_segment(absences, segments, term)[..., others].swapaxes(1, 2)
    # These have an axis of epochs, one of the ads that were missing, and one of the ads that were shown.
    where_missing, where_eligible = (
        (shares @ (tries * factors) + TINY) / (shares @ tries + TINY) for shares in (missing, 1 - missing)
    )
    gaps = np.abs(np.log(where_missing / where_eligible)).max(axis=(0, 2), initial=0)
    for place in (-gaps).argsort()[: min(MOST_REFINED, np.count_nonzero(gaps > LEAST_GAP))].tolist():
        by_ad = missing_by_ad(absences, segments, others[place], tried)
        by_cell = missing_by_cell(absences, segments, term, others[place], tries, by_ad)
        if by_cell is not None:
            where_missing[:, place] = mean_over_codes(factors, tries * by_cell)
            where_eligible[:, place] = mean_over_codes(factors, tries * (1 - by_cell))
    column_of = np.zeros(absences.totals.shape[2], np.intp)  # The rows of other ads have no weight.
    column_of[absences.ads] = np.arange(len(absences.ads))
    return (where_missing / where_eligible)[segments.epochs[shown.periods], other_of, column_of[shown.firsts]]
