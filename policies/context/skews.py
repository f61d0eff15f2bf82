"""Keeps an ad's eligibility from passing for the effect of a segment or a slot.

Suppose that one ad is for members, who click more and are mostly on phones. Every other ad then seems to do better on
phones, and the members' ad does not. Or that ad takes the first slot, so that the others meet members mostly in the
second, which then seems to be worth more than it is.

So each feature is first fitted together with the absence of such an ad:

    rate = a level for the ad and the epoch * a base for the value * a factor if that ad is missing

A skew is what this factor makes of one ad's tries with one value, beside all its tries in that epoch.
"""

from typing import NamedTuple

import numpy as np

from policies.context.factors import mean_over_codes
from policies.context.margins import Margins
from policies.context.missing import missing_by_ad, missing_by_cell, missing_unevenly
from policies.counts.evidence import TINY, Absences, Floats, Segmented, Term
from policies.counts.parts.segments import PAGE_SLOT
from policies.eligibility.fit import LEAST_NEW, fit_eligibility, shares_missing

MOST_STEPS, CLOSE_ENOUGH = 20, 1e-3
PRIOR_WINS = 0.5
MOST_ADS = 4  # Whose absence is allowed for, the clearest first.


class Skew(NamedTuple):
    """Of a single feature. Both are by epoch, code and ad."""

    factors: Floats
    missing: Floats  # The share of the tries for which the ad with the clearest audience was missing.


Skews = dict[Term, Skew]


def skews_of(
    absences: Absences | None, segments: Segmented, margins: Margins, tried: int, tries: Floats, wins: Floats
) -> Skews:
    """`tries` and `wins` are by period and ad, and `tried` is the kind of count that the tries are."""
    uneven = missing_unevenly(absences, segments) if absences else []
    if not absences or not uneven:
        return {}
    skews: Skews = {}
    plain = fit_eligibility(absences, tried, tries, wins, shares_missing(absences, tried), dispersion=1)
    # A slot or a feature can also hide an audience, so those that show none by themselves are tried too.
    for absent in list(dict.fromkeys([*plain.opened.tolist(), *uneven]))[:MOST_ADS]:
        tries_missing, wins_missing = (missing_by_ad(absences, segments, absent, k) for k in (tried, absences.wins))
        for term, table in margins.tables.items():
            missing = missing_by_cell(absences, segments, term, absent, table[0], tries_missing)
            if missing is not None and (term == (PAGE_SLOT,) or _tells_more(table[0], missing)):
                before = skews.get(term) or Skew(np.ones_like(missing), missing)
                factors = before.factors * _skew(table[0] * before.factors, table[1], missing, wins_missing)
                skews[term] = before._replace(factors=factors)
    return skews


def _tells_more(tries: Floats, missing: Floats) -> bool:
    """A feature that says who may see the ad allows for that itself."""
    by_ad = (tries * missing).sum(axis=1) / (tries.sum(axis=1) + TINY)
    return bool(np.vdot(tries, missing * (1 - missing)) > LEAST_NEW * np.vdot(tries.sum(axis=1), by_ad * (1 - by_ad)))


def _skew(tries: Floats, wins: Floats, missing: Floats, wins_missing: Floats) -> Floats:
    """By Newton's method on the logs of the bases and of the factor. Given a cell's wins, its level drops out."""
    by_cell = wins.sum(axis=1)
    seen, logs = np.append(wins.sum(axis=(0, 2)), np.vdot(by_cell, wins_missing)), np.zeros(tries.shape[1] + 1)
    for _ in range(MOST_STEPS):
        base, factor = np.exp(logs[:-1, None]), np.exp(logs[-1])
        pull = tries * base * (1 + missing * (factor - 1))
        total = pull.sum(axis=1, keepdims=True) + TINY
        # The chances that a win of each cell has each code, and has it while the ad is missing.
        of_code, of_both = pull / total, tries * base * missing * factor / total
        chances = np.hstack([of_code, of_both.sum(axis=1, keepdims=True)]).swapaxes(0, 1).reshape(len(logs), -1)
        expected = chances @ by_cell.ravel()
        curvature = np.diag(expected + PRIOR_WINS) - (chances * by_cell.ravel()) @ chances.T
        together = np.einsum("eva,ea->v", of_both, by_cell)
        curvature[-1, :-1] += together
        curvature[:-1, -1] += together
        step = np.linalg.lstsq(curvature, seen - expected - PRIOR_WINS * logs, rcond=None)[0]
        longest = np.abs(step).max()
        logs += step / max(longest, 1)
        if longest < CLOSE_ENOUGH:
            break
    mix = 1 + missing * np.expm1(logs[-1])
    return mix / mean_over_codes(mix, tries)[:, None]
