"""The steps that fit the terms: time given the terms, and each term given time and the others."""

from math import log

import numpy as np

from policies.context.effects import improve, scores_of, weigh
from policies.context.epochs import TimeFit, fit_time
from policies.context.factors import FitByTerm, TermFit, balance, open_terms
from policies.context.margins import Margins, paired_size
from policies.context.others import other_terms
from policies.context.skews import Skews
from policies.counts.evidence import TINY, Floats, Term
from policies.counts.parts.segments import PAGE_SLOT
from policies.inference.sums import row_sums

LOG_ODDS_AGAINST = {1: log(4), 2: log(50)}  # That a feature, or a pair, matters.
BASE_PRIOR_WINS, SLOT_PRIOR_WINS = 10, 1  # What the belief that a segment is like the others is worth.


def fit_terms(margins: Margins, skews: Skews) -> tuple[FitByTerm, TimeFit]:
    """Time is fitted given the segments, and the segments given time, twice.

    A term that has opened changes the others' fit, so they then get a second sweep.
    """
    parts = {term: _first_guess(table, term) for term, table in margins.tables.items()}

    time = fit_time(margins, parts, with_changes=False)
    parts = _sweep(_given(time, parts, margins, skews), margins.singles)
    if open_terms(parts):
        parts = _sweep(parts, margins.singles)

    time = fit_time(margins, parts, with_changes=True)
    parts = _sweep(_given(time, parts, margins, skews), [*margins.singles, *margins.pairs])
    if open_terms(parts):
        open_pairs = [pair for pair in margins.pairs if parts[pair].is_open]
        parts = _sweep(parts, [*margins.singles, *open_pairs])
    return parts, time


def telling_counts(time: TimeFit, margins: Margins, skews: Skews, term: Term) -> tuple[Floats, Floats]:
    """Its tries and its wins, by epoch, segment and ad. The tries allow for who could see each ad."""
    table = time.still_telling(margins, term)
    tries, wins = table[0], table[1]
    for axis, place in enumerate(term):
        if (place,) in skews:
            factors = skews[place,].factors
            if len(term) == 2:
                factors = np.expand_dims(factors[:, : paired_size(factors.shape[1])], 2 - axis)
            tries = tries * factors
    return tries, wins


def _first_guess(table: Floats, term: Term) -> TermFit:
    """A single feature's base is fitted within epochs, so that a change in the mix is not taken for one in time."""
    nothing = np.zeros(table.shape[2:])
    base = np.ones(nothing.shape[:-1])
    if len(term) == 1:
        tries, wins = row_sums(table)  # By epoch and code.
        expected = tries.T * (wins.sum() / (tries.sum() + TINY))
        base, _ = balance(wins.T, expected, base, BASE_PRIOR_WINS)
    return TermFit(base, effects=nothing, variances=None, wins=nothing, exposure=nothing)


def _given(time: TimeFit, parts: FitByTerm, margins: Margins, skews: Skews) -> FitByTerm:
    """The same factors, with each term's counts summed over the epochs and the time taken out of them."""
    given = {}
    for term, part in parts.items():
        tries, wins = telling_counts(time, margins, skews, term)
        exposure = np.einsum("ea,e...a->...a", time.rates, tries)
        given[term] = TermFit(part.base, part.effects, part.variances, wins.sum(axis=0), exposure)
    return given


def _sweep(parts: FitByTerm, terms: list[Term]) -> FitByTerm:
    """Each of these terms is refitted in turn, given the others as they then stand."""
    parts = dict(parts)
    exposure_of_pairs: dict[Term, Floats] = {term: part.exposure for term, part in parts.items() if len(term) == 2}
    for term in terms:
        parts[term] = _refitted(parts[term], term, other_terms(parts, term, exposure_of_pairs))
    return parts


def _refitted(part: TermFit, term: Term, others: Floats) -> TermFit:
    """`others` is the factor of all other terms, by segment and ad."""
    wins, effects, base = part.in_rows(part.wins), part.in_rows(part.effects), part.base.ravel()
    without_base = part.in_rows(part.exposure * others)
    if part.is_open:
        without_base *= np.exp(effects)
    without_base *= wins.sum() / (base @ row_sums(without_base) + TINY)

    base, by_ad = balance(wins, without_base, base, SLOT_PRIOR_WINS if PAGE_SLOT in term else BASE_PRIOR_WINS)
    expected = without_base * base[:, None] * by_ad

    if PAGE_SLOT not in term:  # A slot on the page is taken to move all ads alike.
        weighing = weigh(scores_of(wins, expected, effects), expected)
        if weighing.log_factor > LOG_ODDS_AGAINST[len(term)]:
            return part.opened(base, *improve(wins, expected, effects, weighing.variances))
    return part.shut(base if len(term) == 1 else part.base)  # A pair gets a new base only while it is open.
