"""Fits the rate of each ad in each segment, from the tables of single features and of pairs.

The rate is the product of a factor for the time, one for the ad, a base factor for each feature's value, and
exp(effect) for the ad in each open term. A term is a feature or a pair, and is open only while the counts make it
likelier than not that it changes how the ads compare. So features that do not matter cost next to nothing.

No table has all the features at once. When one is refitted, each other feature enters by its mean factor among the
tries of each cell, which the table of that pair gives. That takes the others to be independent within a cell.
"""

from dataclasses import dataclass, field
from math import log

import numpy as np

from policies.context.effects import AD_PRIOR_WINS, improve, scores_of, weigh
from policies.context.margins import Margins, as_in_pairs, paired_size
from policies.counts.evidence import TINY, Floats, Term
from policies.counts.parts.segments import PAGE_SLOT
from policies.inference.fit import Curvature

LOG_ODDS_AGAINST = {1: log(4), 2: log(50)}  # That a feature, or a pair, matters.
BASE_PRIOR_WINS, SLOT_PRIOR_WINS = 10, 1  # What the belief that a segment is like the others is worth.
MOST_STEPS, CLOSE_ENOUGH, FITTING_ROUNDS = 6, 0.05, 30
EPOCH_PRIOR_WINS = 0.01  # It only keeps the fit finite.
# How far an ad's own factor may stray in an epoch, as variances of its log, and the log odds against each.
DRIFTS, DRIFT_LOG_ODDS = np.array([0.0005, 0.02, 0.2]), np.array([0, 8, 10])
JUMP_VARIANCE, JUMP_LOG_ODDS = 0.2, 7.0


@dataclass
class Part:
    """What is known of one term. Arrays have an axis of codes for each of its features, and most then have ads."""

    base: Floats
    effects: Floats
    variances: Floats | None = None  # Of the effects. None while it is shut.
    counted: Floats | None = None  # By epoch and segment: 0 before a sudden change, and otherwise 1.
    exposure: Floats = field(init=False)  # The wins that the factor for the time alone would give.
    wins: Floats = field(init=False)
    expected: Floats = field(init=False)

    @property
    def factors(self) -> Floats:
        return self.base[..., None] * np.exp(self.effects)

    def flat(self) -> tuple[Floats, Floats, Floats]:
        """The wins, the expected wins and the effects, with a row for each segment."""
        wins, expected, effects = (t.reshape(self.base.size, -1) for t in (self.wins, self.expected, self.effects))
        return wins, expected, effects


class Fit:
    def __init__(self, margins: Margins) -> None:
        """The margins must hold a win."""
        self.margins = margins
        self.parts = {term: Part(np.ones(t.shape[2:-1]), np.zeros(t.shape[2:])) for term, t in margins.tables.items()}
        self._singles: list[Term] = [term for term in self.parts if len(term) == 1]
        self._pairs: list[Term] = [term for term in self.parts if len(term) == 2]
        for term in self._singles:
            self.parts[term].base = _first_base(*margins.tables[term].sum(axis=-1))
        self._set_time(with_changes=False)
        self._sweep(self._singles)
        if self.open:
            self._sweep(self._singles)
        self._set_time(with_changes=True)
        self._sweep([*self._singles, *self._pairs])
        if self.open:
            self._sweep([*self._singles, *(term for term in self.open if len(term) == 2)])
        for term in self.open:
            self._centre(term)

    @property
    def open(self) -> list[Term]:
        return [term for term, part in self.parts.items() if part.variances is not None]

    def worth(self, terms: list[Term]) -> Floats:
        """By epoch and ad, the mean over its tries of their base factors and these terms' effects.

        The mean of a product is the product of the means, times what each pair's dependence adds to that.
        """
        factors = {t: p.factors if t in terms else p.base[..., None] + 0 * p.effects for t, p in self.parts.items()}
        tries = {term: table[0] for term, table in self.margins.tables.items()}
        worth = np.ones_like(self.margins.totals[0])
        for term in self._singles:
            worth *= _mean(factors[term], tries[term], 1)
        for term in self._pairs:
            first, second = (self._paired(place, factors[place,]) for place in term)
            both = _mean(first[:, None] * second * factors[term], tries[term], (1, 2))
            worth *= both / (_mean(first, tries[term].sum(axis=2), 1) * _mean(second, tries[term].sum(axis=1), 1))
        return worth

    def inflation(self) -> Floats:
        """For each ad, how many times less its tries tell once it is compared with others only within segments."""

        def information(tries: Floats) -> Floats:
            return (tries * (1 - tries / (tries.sum(axis=-1, keepdims=True) + TINY))).sum(axis=0) + 1

        worst = np.ones(self.margins.totals.shape[-1])
        for term in self._singles:
            tries = self.margins.tables[term][0].sum(axis=0) * self.parts[term].base[:, None]
            worst = np.maximum(worst, information(tries.sum(axis=0, keepdims=True)) / information(tries))
        return worst

    def without_effects(self, term: Term) -> tuple[Floats, Floats]:
        """By segment and ad: the wins, and those to expect if the term had no effects.

        Every epoch has its own factors for the segments and the ads, so nothing that changes over time can pass for
        an effect. They are fitted in turn.
        """
        part = self.parts[term]
        tries, wins = self.margins.tables[term] * self._counted(term)
        expected, wins = (
            each.reshape(len(each), part.base.size, -1) for each in (tries * self._others(term, by_epoch=True), wins)
        )
        for _ in range(FITTING_ROUNDS):
            for axis in (2, 1):
                expected *= wins.sum(axis, keepdims=True) / (expected.sum(axis, keepdims=True) + TINY)
        return wins.sum(axis=0), expected.sum(axis=0)

    def audience(self, term: Term) -> Floats:
        """Each segment's share of the wins that an average ad would have."""
        shares = self.margins.tables[term][0].sum(axis=(0, -1)) * self.parts[term].base
        if len(term) == 2:
            first, second = (self._paired(place, self.parts[place,].base[:, None]).mean(axis=1) for place in term)
            shares = shares * first[:, None] * second
        return shares / (shares.sum() + TINY)

    def _set_time(self, with_changes: bool) -> None:
        """Late clicks and outages need no part of their own: they lower an epoch's factor for all its ads."""
        tables, (tries, wins) = self.margins.tables, self.margins.totals
        means = {term: _mean(self.parts[term].factors, tables[term][0], 1) for term in self._singles}
        worth = np.prod(list(means.values()), axis=0)
        exposure = tries * worth
        rate = wins.sum() / (exposure.sum() + TINY)
        epochs, ads = _balance(wins, exposure * rate, np.ones(len(wins)), EPOCH_PRIOR_WINS)
        time = np.outer(epochs * rate, np.ones_like(ads))
        for term in self._singles:
            counted = _since_jumps(tables[term], time * worth / means[term]) if with_changes else None
            self.parts[term].counted = _since_it_was_read(tables[term][0], counted)
        if with_changes:
            time *= _drift(wins, exposure * time * ads)
        for term, part in self.parts.items():
            jumped = any(self.parts[place,].counted is not None for place in term)
            tries, wins = tables[term] * self._counted(term) if jumped else tables[term]
            part.exposure, part.wins = np.einsum("ea,e...a->...a", time, tries), wins.sum(axis=0)

    def _counted(self, term: Term) -> Floats:
        tables = self.margins.tables
        each = [np.ones(tables[p,].shape[1:3]) if (own := self.parts[p,].counted) is None else own for p in term]
        if len(term) == 1:
            return each[0][..., None]
        first, second = (own[:, : paired_size(own.shape[1])] for own in each)
        return (first[:, :, None] * second[:, None])[..., None]

    def _sweep(self, terms: list[Term]) -> None:
        self._short = {place: self._paired(place, self.parts[place,].factors) for (place,) in self._singles}
        for term in terms:
            part = self.parts[term]
            others = self._others(term)
            expected = part.exposure * others * part.factors
            expected *= part.wins.sum() / (expected.sum() + TINY)
            part.expected = (expected / part.base[..., None]).reshape(part.base.size, -1)
            base, ads = _balance(part.flat()[0], part.expected, part.base.ravel(), _base_prior(term))
            part.expected, base = part.expected * base[:, None] * ads, base.reshape(part.base.shape)
            self._refit(term, part)
            if len(term) == 1 or part.variances is not None:
                part.base = base
            if len(term) == 1:
                self._short[term[0]] = self._paired(term[0], part.factors)

    def _refit(self, term: Term, part: Part) -> None:
        wins, expected, effects = part.flat()
        if PAGE_SLOT not in term:
            weighing = weigh(scores_of(wins, expected, effects), expected)
            if weighing.log_factor > LOG_ODDS_AGAINST[len(term)]:
                new, variances = (
                    t.reshape(part.wins.shape) for t in improve(wins, expected, effects, weighing.variances)
                )
                part.effects, part.variances = new, variances
                return
        part.effects, part.variances = 0 * part.effects, None

    def _others(self, term: Term, by_epoch: bool = False) -> Floats:
        """The mean factor of all other terms, in each cell of this one."""
        if len(term) == 2:
            first, second = (self._short[place] * self._beside(place, term, by_epoch) for place in term)
            return first[..., :, None, :] * second[..., None, :, :]
        codes, short = np.arange(len(self.parts[term].base)), self._beside(term[0], term, by_epoch)
        return short[..., codes * (codes < short.shape[-2]), :]

    def _beside(self, place: int, without: Term, by_epoch: bool) -> Floats:
        product = np.ones_like(self._short[place])
        for pair in self._pairs:
            if place in pair and pair != without:
                part, axis = self.parts[pair], 1 - pair.index(place)
                factors = np.expand_dims(self._short[pair[axis]], 1 - axis)
                weights = self.margins.tables[pair][0] if by_epoch else part.exposure
                product = product * _mean(
                    factors if part.variances is None else factors * part.factors, weights, axis - 3
                )
        return product

    def _paired(self, place: int, factors: Floats) -> Floats:
        """One feature's factors for the codes that pairs have."""
        exposure = self.parts[place,].exposure + TINY
        return (
            factors
            if len(factors) == paired_size(len(factors))
            else as_in_pairs(factors * exposure) / as_in_pairs(exposure)
        )

    def _centre(self, term: Term) -> None:
        """Leaves each ad's mean over the whole audience to the ad's own factor."""
        part = self.parts[term]
        part.effects = part.effects - np.log(np.tensordot(self.audience(term), np.exp(part.effects), len(term)))


def _base_prior(term: Term) -> float:
    return SLOT_PRIOR_WINS if PAGE_SLOT in term else BASE_PRIOR_WINS


def _balance(wins: Floats, rest: Floats, base: Floats, prior: float) -> tuple[Floats, Floats]:
    """The factors of the segments and of the ads that best explain a table's wins, each with a Gamma prior.

    Fitting them in turn crawls where an ad is seen in hardly more than one segment, so the ads take Newton steps.
    """
    by_segment, by_ad = wins.sum(axis=1) + prior, wins.sum(axis=0) + AD_PRIOR_WINS
    ads = by_ad / (base @ rest + AD_PRIOR_WINS)
    for _ in range(MOST_STEPS):
        base = by_segment / (rest @ ads + prior)
        expected = rest * base[:, None] * ads
        pull = expected.sum(axis=0) + AD_PRIOR_WINS * ads
        step = Curvature(pull, expected / np.sqrt(by_segment)[:, None]).solve(by_ad - pull)
        ads = ads * np.exp(step / max(1, longest := np.abs(step).max()))
        if longest < CLOSE_ENOUGH:
            break
    return by_segment / (rest @ ads + prior), ads


def _drift(wins: Floats, expected: Floats) -> Floats:
    """By epoch and ad, under the drift that best explains the wins. Their variance is then m + drift * m ** 2."""
    widening = 1 + DRIFTS[:, None, None] * expected
    misfit = ((wins - expected) ** 2 / ((expected + 1) * widening) + np.log(widening)).sum(axis=(1, 2)) / 2
    prior_wins = 1 / DRIFTS[(misfit + DRIFT_LOG_ODDS).argmin()]
    return (wins + prior_wins) / (expected + prior_wins)


def _first_base(tries: Floats, wins: Floats) -> Floats:
    """From counts by epoch and code, so that a change in the mix of segments is not taken for a change in time."""
    rest = tries.T * wins.sum() / (tries.sum() + TINY)
    return _balance(wins.T, rest, np.ones(len(rest)), BASE_PRIOR_WINS)[0]


def _mean(factors: Floats, weights: Floats, axis: int | tuple[int, ...]) -> Floats:
    """It is 1 where there are no weights."""
    return ((factors * weights).sum(axis=axis) + TINY) / (weights.sum(axis=axis) + TINY)


def _since_jumps(table: Floats, time: Floats) -> Floats | None:
    """Which epochs come after each segment's clearest sudden change, by the test that `adaptive` has for jumps."""
    if table.shape[1] < 2:
        return None
    exposure, wins = (table[0] * time[:, None]).cumsum(axis=0), table[1].cumsum(axis=0)
    share = exposure[:-1] / (exposure[-1] + TINY)
    widening = 1 + JUMP_VARIANCE * wins[-1] * share * (1 - share)
    log_ratios = ((wins[:-1] - share * wins[-1]) ** 2 * JUMP_VARIANCE / widening - np.log(widening)).sum(axis=2) / 2
    if not (jumped := log_ratios.max(axis=0) > JUMP_LOG_ODDS).any():
        return None
    last_before = np.where(jumped, log_ratios.argmax(axis=0), -1)
    return (np.arange(len(wins))[:, None] > last_before).astype(np.float64)


def _since_it_was_read(tries: Floats, counted: Floats | None) -> Floats | None:
    """Before a feature was added, its value was missing for everyone. That was a time, and not a segment."""
    by_code = tries.sum(axis=2)
    before = slice(int(by_code[:, 1:].any(axis=1).argmax()) + 1)
    if by_code[before, 0].any():
        counted = np.ones(by_code.shape) if counted is None else counted
        counted[before, 0] = 0
    return counted
