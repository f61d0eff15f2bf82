"""Keeps an ad's eligibility from passing for the effect of a segment or a slot.

Suppose that one ad is for members, who click more and are mostly on phones. Every other ad then seems to do better on
phones, and the members' ad does not. Or that ad takes the first slot, so that the others meet members mostly in the
second, which then seems to be worth more than it is.

So each feature is first fitted together with the absence of such an ad:

    rate = a level for the ad and the epoch * a base for the value * a factor if that ad is missing

A skew is what this factor makes of one ad's tries with one value, beside all its tries in that epoch.
"""

import numpy as np

from policies.context.margins import Margins
from policies.context.missing import missing_by_ad, missing_by_cell
from policies.counts.evidence import TINY, Absences, Floats, Segmented, Term
from policies.eligibility.fit import LEAST_NEW, fit_eligibility, shares_missing

Skews = dict[Term, Floats]  # For single features: by epoch, code and ad.

ROUNDS, ROUNDS_FOR_THE_BASE = 25, 5  # What the base can explain alone is left to it.
PRIOR_WINS = 1
MOST_ADS = 4  # Whose absence is allowed for, the clearest first.


def skews_of(
    absences: Absences | None, segments: Segmented, margins: Margins, tried: int, tries: Floats, wins: Floats
) -> Skews:
    """`tries` and `wins` are by period and ad, and `tried` is the kind of count that the tries are."""
    if not absences:
        return {}
    skews: Skews = {}
    plain = fit_eligibility(absences, tried, tries, wins, shares_missing(absences, tried), dispersion=1)
    for absent in plain.opened[:MOST_ADS].tolist():
        tries_missing, wins_missing = (missing_by_ad(absences, segments, absent, k) for k in (tried, absences.wins))
        for term, table in margins.tables.items():
            if (missing := missing_by_cell(absences, segments, term, absent, table[0], tries_missing)) is not None:
                skews[term] = skews.get(term, 1) * _skew(table[0] * skews.get(term, 1), table[1], missing, wins_missing)
    return skews


def _skew(tries: Floats, wins: Floats, missing: Floats, wins_missing: Floats) -> Floats:
    """The base and the factor are fitted in turn, the factor by Newton's method."""
    by_ad = (tries * missing).sum(axis=1) / (tries.sum(axis=1) + TINY)
    if np.vdot(tries, missing * (1 - missing)) <= LEAST_NEW * np.vdot(tries.sum(axis=1), by_ad * (1 - by_ad)):
        return np.ones_like(tries)  # The feature says who may see the ad, and so allows for that itself.
    by_cell, by_code = wins.sum(axis=1), wins.sum(axis=(0, 2)) + PRIOR_WINS
    base, factor = np.ones((tries.shape[1], 1)), 1.0
    for number in range(ROUNDS):
        pull = tries * (1 + missing * (factor - 1))
        levels = by_cell / ((pull * base).sum(axis=1) + TINY)
        base = (by_code / ((pull * levels[:, None]).sum(axis=(0, 2)) + PRIOR_WINS))[:, None]
        if number >= ROUNDS_FOR_THE_BASE:
            due = factor * (tries * missing * base).sum(axis=1) / ((pull * base).sum(axis=1) + TINY)
            step = np.vdot(by_cell, wins_missing - due) / (np.vdot(by_cell, due * (1 - due)) + PRIOR_WINS)
            factor = float(np.clip(factor * np.exp(np.clip(step, -1, 1)), 0.01, 100))
    mix = 1 + missing * (factor - 1)
    return mix * ((tries.sum(axis=1) + TINY) / ((tries * mix).sum(axis=1) + TINY))[:, None]
