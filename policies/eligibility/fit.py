"""What each ad's audience was worth, where the lists of eligible ads tell audiences apart.

An ad for members is missing for everybody else. So if members click more, the other ads are clicked less while it is
missing. A cell is one ad in one period, and within a cell the rate is taken to be linear in which ads are missing:

    rate = the cell's own level * (1 + the sum, over the missing ads, of an effect for each)

Only differences within cells are used, so neither the ads' qualities nor the time can pass for an effect. The
estimate is that of Mantel and Haenszel (1959), for several factors at once. Most absences say nothing about the
visitor, as when an ad is out of stock. So an ad's effect is open only while the counts make it likelier than not.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from policies.counts.evidence import TINY, Absences, Counts, Flags, Floats, Overlap, PairRows
from policies.inference.sums import cell_sums

EFFECT_VARIANCE = 0.5  # Of an effect, if there is one.
ODDS_AGAINST = 3  # That an ad has one. Each further ad that has been missing adds 1.
MOST_FACTORS = 64  # The ads whose absence is studied: those that were missing last.
TELLING_EFFECT = 0.1
LEAST_NEW = 0.05  # The share of a factor that the open ones must leave unexplained, for it to be one more.
QUALITY_PRIOR_WINS = 10
LEAST_WORTH, MOST_WORTH = 0.05, 20


class EligibilityFit(NamedTuple):
    worth: Floats  # By period and ad: the factor on its tries, from who could see it.
    overlap: Overlap
    opened: Counts  # The places of the ads whose absence has an effect of its own, the clearest first.


class _Counts(NamedTuple):
    tries: Floats  # By period and place.
    wins: Floats
    tries_missing: Floats  # By row of the absences, as from `shares_missing`.
    wins_missing: Floats


class _Cells(NamedTuple):
    """Those in which an ad had any tries, and a column for each of the factors."""

    periods: Counts
    ads: Counts
    factors: Counts
    rows: Counts  # The rows of the absences that are about these factors,
    places: Counts  # and where each goes in a flat table by cell and factor.

    @classmethod
    def of(cls, shown: PairRows, tried: Floats) -> "_Cells":
        periods, ads = tried.nonzero()
        cell_of = np.full(tried.shape, -1)
        cell_of[periods, ads] = np.arange(len(ads))
        last_missing = np.full(tried.shape[1], -1)
        last_missing[shown.seconds] = shown.periods
        factors = np.sort((-last_missing).argsort(kind="stable")[:MOST_FACTORS])
        factors = factors[last_missing[factors] >= 0]
        column_of = np.full(tried.shape[1], -1)
        column_of[factors] = np.arange(len(factors))
        cells, columns = cell_of[shown.periods, shown.firsts], column_of[shown.seconds]
        rows = np.flatnonzero((cells >= 0) & (columns >= 0))
        return cls(periods, ads, factors, rows, cells[rows] * len(factors) + columns[rows])

    def table(self, by_row: Floats) -> Floats:
        table = np.zeros((len(self.ads), len(self.factors)))
        table.reshape(-1)[self.places] = by_row[self.rows]
        return table


class _Effects(NamedTuple):
    by_factor: Floats  # 0 for one that is closed.
    opened: list[int]
    is_telling: Flags  # By factor: whether its absence goes with a better or a worse audience.
    errors: Floats  # By factor, the part that each of some independent errors has in its effect.


def shares_missing(absences: Absences, kind: int) -> Floats:
    """For each row: the share of that kind of count, of its ad in its period, for which the other ad was missing."""
    shown = absences.shown
    totals = absences.totals[shown.periods, kind, shown.firsts]
    return np.clip(shown.counts[:, kind] / np.where(totals > 0, totals, np.inf), 0, 1)


def fit_eligibility(
    absences: Absences, tried: int, tries: Floats, wins: Floats, tries_missing: Floats, dispersion: float
) -> EligibilityFit:
    """`tries` and `wins` are by period and ad, and `tried` is the kind of count that the tries are.

    `tries_missing` is as from `shares_missing`, but allows for whatever `tries` allows for.
    """
    raw_tries, wins_missing = absences.totals[:, tried], shares_missing(absences, absences.wins)
    all_tries, all_wins = np.zeros((2, *raw_tries.shape))
    all_tries[:, absences.ads], all_wins[:, absences.ads] = tries, wins
    counts = _Counts(all_tries, all_wins, tries_missing, wins_missing)

    cells = _Cells.of(absences.shown, raw_tries)
    cell_tries, missing = all_tries[cells.periods, cells.ads], cells.table(tries_missing)
    centred = missing - cell_tries @ missing / (cell_tries.sum() + TINY)
    effects = _fit_effects(counts, cells, missing, centred, _correlations(absences, tried, cells), dispersion)

    worth = np.ones_like(all_tries)
    worth[cells.periods, cells.ads] = np.clip(1 + centred @ effects.by_factor, LEAST_WORTH, MOST_WORTH)
    telling = np.zeros(raw_tries.shape[1], np.bool_)
    telling[cells.factors] = effects.is_telling
    overlap = Overlap(
        _kept(absences, counts),
        absences.together,
        worth,
        telling,
        missing=_exposure_missing(absences.shown, counts, worth, telling),
        errors=(_contrasts(cells, cell_tries, missing, all_tries) @ effects.errors)[absences.ads],
        periods=np.arange(len(tries)),
        ads=absences.ads,
    )
    return EligibilityFit(worth[:, absences.ads], overlap, cells.factors[effects.opened])


def _fit_effects(
    counts: _Counts, cells: _Cells, missing: Floats, centred: Floats, correlations: Floats, dispersion: float
) -> _Effects:
    """By cell and factor, `missing` has the share of the tries that lacked it, and `centred` that less its mean."""
    # Dividing by the ad's quality makes a cell count for about its tries, as it does in the correlations.
    quality = _qualities(counts.tries, counts.wins)[cells.ads]
    weights = counts.wins[cells.periods, cells.ads] / quality
    excess = weights[:, None] * (cells.table(counts.wins_missing) - missing)
    spread = missing * (1 - missing)
    scores, sizes = excess.sum(axis=0), weights @ spread
    noise = dispersion * ((weights / quality) @ spread.sum(axis=1) + TINY) / (sizes.sum() + TINY)
    information = correlations * np.sqrt(np.outer(sizes, sizes))

    opened, errors = _choose(scores / noise, information / noise)
    effects = np.zeros(len(scores))
    if opened:
        slopes = information[np.ix_(opened, opened)] - excess[:, opened].T @ centred[:, opened]
        slopes += np.eye(len(opened)) * noise / EFFECT_VARIANCE
        effects[opened] = np.linalg.lstsq(slopes, scores[opened], rcond=None)[0]

    # An ad's absence goes with a better or a worse audience if it does so alone, whichever open effect explains that.
    is_telling = np.abs(information @ effects) > TELLING_EFFECT * sizes
    is_telling[opened] = True
    return _Effects(effects, opened, is_telling, errors)


def _kept(absences: Absences, counts: _Counts) -> PairRows:
    """As `Overlap.kept`."""
    shown = absences.shown
    # A stratum may have wins where the period that stands for it has none. They go as its tries do.
    has_wins = absences.totals[shown.periods, absences.wins, shown.firsts] > 0
    wins_missing = np.where(has_wins, counts.wins_missing, counts.tries_missing)
    return shown._replace(counts=1 - np.column_stack([counts.tries_missing, wins_missing]))


def _exposure_missing(shown: PairRows, counts: _Counts, worth: Floats, telling: Flags) -> Floats:
    """As `Overlap.missing`. Where an absence goes with another audience, the wins say what that one was worth."""
    exposure = counts.tries * worth
    periods, ads = exposure.shape
    by_wins = telling[shown.seconds] & (counts.wins[shown.periods, shown.firsts] > 0)
    lost = exposure[shown.periods, shown.firsts] * np.where(by_wins, counts.wins_missing, counts.tries_missing)
    by_missing_ad = cell_sums(shown.periods * ads + shown.seconds, lost, (periods, ads))
    return by_missing_ad / (exposure.sum(axis=1, keepdims=True) + TINY)


def _qualities(tries: Floats, wins: Floats) -> Floats:
    expected = (wins.sum(axis=1) / (tries.sum(axis=1) + TINY)) @ tries
    return (wins.sum(axis=0) + QUALITY_PRIOR_WINS) / (expected + QUALITY_PRIOR_WINS)


def _correlations(absences: Absences, tried: int, cells: _Cells) -> Floats:
    """Between the absences of any two of the factors, within cells."""
    together, size = absences.together, len(cells.factors)
    column_of = np.full(absences.totals.shape[2], size)
    column_of[cells.factors] = np.arange(size)
    pairs = column_of[together.firsts] * (size + 1) + column_of[together.seconds]
    both = cell_sums(pairs, together.counts[:, tried], (size + 1, size + 1))[:size, :size]
    shares, tries = cells.table(shares_missing(absences, tried)), absences.totals[cells.periods, tried, cells.ads]
    covariances = both + np.triu(both, 1).T - (shares.T * tries) @ shares
    deviations = np.sqrt(np.maximum(np.diag(covariances), 0.01))  # Rounding leaves a trace where nothing varies.
    correlations = np.clip(covariances / np.outer(deviations, deviations), -1, 1)
    np.fill_diagonal(correlations, 1)
    return correlations


def _choose(scores: Floats, information: Floats) -> tuple[list[int], Floats]:
    """Opens the likeliest effect, given those that are open already, for as long as it is likelier than not.

    An effect that stays closed is taken as zero. Its error is its root mean square, which counts the chance that it is
    real. Whatever it has in common with the open ones is already in those. Returns the open ones, and all errors.
    """
    opened: list[int] = []
    scores_left, left = scores, information
    while True:
        variances = 1 / (np.maximum(np.diag(left), 0) + 1 / EFFECT_VARIANCE)
        means = scores_left * variances
        log_odds = (means * scores_left + np.log(variances / EFFECT_VARIANCE)) / 2 - np.log(ODDS_AGAINST + len(scores))
        log_odds[np.diag(left) < LEAST_NEW * np.diag(information)] = -np.inf
        log_odds[opened] = -np.inf
        if log_odds.max(initial=0) <= 0:
            break
        best = int(log_odds.argmax())
        opened.append(best)
        scores_left = scores_left - left[best] * means[best]
        left = left - np.outer(left[best], left[best]) * variances[best]

    errors = np.diag(np.sqrt(expit(log_odds) * (means**2 + variances)))
    if opened:
        sizes, directions = np.linalg.eigh(information[np.ix_(opened, opened)])
        roots = directions / np.sqrt(np.maximum(sizes, 0) + 1 / EFFECT_VARIANCE)
        errors[opened] = -roots @ roots.T @ information[opened] @ errors
        errors[np.ix_(opened, opened)] = roots
    return opened, errors


def _contrasts(cells: _Cells, cell_tries: Floats, missing: Floats, tries: Floats) -> Floats:
    """By ad and factor: how much more often the factor was missing for this ad than for all ads at the same time."""

    def means(values: Floats, groups: Counts, totals: Floats) -> Floats:
        places = groups[:, None] * values.shape[1] + np.arange(values.shape[1])
        sums = cell_sums(places.ravel(), (values * cell_tries[:, None]).ravel(), (len(totals), values.shape[1]))
        return sums / (totals[:, None] + TINY)

    by_period = means(missing, cells.periods, tries.sum(axis=1))
    return means(missing - by_period[cells.periods], cells.ads, tries.sum(axis=0))
