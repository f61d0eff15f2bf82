"""Fits the rate of each ad in each segment, from the tables of single features and of pairs.

The rate is the product of a factor for the time, one for the ad, a base factor for each feature's value, and
exp(effect) for the ad in each open term. A term is a feature or a pair, and is open only while the counts make it
likelier than not that it changes how the ads compare. So features that do not matter cost next to nothing.

No table has all the features at once. When one is refitted, each other feature enters by its mean factor among the
tries of each cell, which the table of that pair gives. That takes the others to be independent within a cell.
"""

from dataclasses import replace
from math import log

import numpy as np

from policies.context.effects import improve, scores_of, weigh
from policies.context.epochs import fit_time
from policies.context.factors import TermFit, balance, weighted_mean
from policies.context.margins import Margins, paired_size
from policies.context.skews import Skews
from policies.counts.evidence import TINY, Floats, Term
from policies.counts.parts.segments import PAGE_SLOT

LOG_ODDS_AGAINST = {1: log(4), 2: log(50)}  # That a feature, or a pair, matters.
BASE_PRIOR_WINS, SLOT_PRIOR_WINS = 10, 1  # What the belief that a segment is like the others is worth.
FITTING_ROUNDS = 30
ADS, SECOND_CODE, FIRST_CODE = -1, -2, -3  # The last axes of a pair's table.


class SegmentFit:
    def __init__(self, margins: Margins, skews: Skews) -> None:
        """The margins must hold a win."""
        self.margins, self.skews = margins, skews
        self.parts = {term: _first_guess(table, term) for term, table in margins.tables.items()}
        self._singles: list[Term] = [term for term in self.parts if len(term) == 1]
        self._pairs: list[Term] = [term for term in self.parts if len(term) == 2]

        # Time is fitted given the segments, and the segments given time, twice. A term that has opened changes the
        # others' fit, so they then get a second sweep.
        self._take_out_time(with_changes=False)
        self._sweep(self._singles)
        if self.open:
            self._sweep(self._singles)
        self._take_out_time(with_changes=True)
        self._sweep([*self._singles, *self._pairs])
        if self.open:
            self._sweep([*self._singles, *(term for term in self.open if len(term) == 2)])
        for term in self.open:
            self.parts[term] = self._centred(term)

    @property
    def open(self) -> list[Term]:
        return [term for term, part in self.parts.items() if part.is_open]

    def worth(self, terms: list[Term]) -> Floats:
        """By epoch and ad, the mean over its tries of their base factors and these terms' effects.

        The mean of a product is the product of the means, times what each pair's dependence adds to that.
        """
        factors = {
            term: part.factors if term in terms else np.broadcast_to(part.base[..., None], part.effects.shape)
            for term, part in self.parts.items()
        }
        worth = np.ones_like(self.margins.totals[0])
        for term in self._singles:
            worth *= weighted_mean(factors[term], self._tries(term), axis=1)
        for term in self._pairs:
            tries = self._tries(term)
            first, second = (self.parts[place,].as_in_pairs(factors[place,]) for place in term)
            together = weighted_mean(first[:, None] * second * factors[term], tries, (FIRST_CODE, SECOND_CODE))
            first_alone = weighted_mean(first, tries.sum(axis=SECOND_CODE), axis=1)
            second_alone = weighted_mean(second, tries.sum(axis=FIRST_CODE), axis=1)
            worth *= together / (first_alone * second_alone)
        return worth

    def inflation(self, without: Term = (), by_audience: bool = True) -> Floats:
        """For each ad, how many times less its tries tell once it is compared with others only within segments.

        Where an ad has an audience of its own, that is within each audience, unless `by_audience` is false.
        """

        def information(tries: Floats) -> Floats:
            return (tries * (1 - tries / (tries.sum(axis=ADS, keepdims=True) + TINY))).sum(axis=(0, 1)) + 1

        worst = np.ones(self.margins.totals.shape[ADS])
        for term in set(self._singles) - {without}:
            missing = self.skews[term].missing if by_audience and term in self.skews else 0
            tries = self._tries(term) * self.parts[term].base[:, None]
            tries = np.array([(tries * share).sum(axis=0) for share in (missing, 1 - missing)])
            worst = np.maximum(worst, information(tries.sum(axis=1, keepdims=True)) / information(tries))
        return worst

    def without_effects(self, term: Term) -> tuple[Floats, Floats]:
        """By segment and ad: the wins, and those to expect if the term had no effects.

        Every epoch has its own factors for the segments and the ads, so nothing that changes over time can pass for
        an effect. They are fitted in turn.
        """
        tries, wins = self._still_telling(term)
        by_epoch_segment_and_ad = (len(tries), self.parts[term].base.size, -1)
        expected = (tries * self._other_terms(term, by_epoch=True)).reshape(by_epoch_segment_and_ad)
        wins = wins.reshape(by_epoch_segment_and_ad)
        for _ in range(FITTING_ROUNDS):
            for axis in (2, 1):
                expected *= wins.sum(axis, keepdims=True) / (expected.sum(axis, keepdims=True) + TINY)
        return wins.sum(axis=0), expected.sum(axis=0)

    def audience(self, term: Term) -> Floats:
        """Each segment's share of the wins that an average ad would have."""
        shares = self._tries(term).sum(axis=(0, ADS)) * self.parts[term].base
        if len(term) == 2:
            singles = (self.parts[place,] for place in term)
            first, second = (single.as_in_pairs(single.base[:, None]).mean(axis=ADS) for single in singles)
            shares = shares * first[:, None] * second
        return shares / (shares.sum() + TINY)

    def _tries(self, term: Term) -> Floats:
        """By epoch, segment and ad."""
        return self.margins.tables[term][0]

    def _still_telling(self, term: Term) -> tuple[Floats, Floats]:
        """Its tries and its wins, by epoch, segment and ad. The tries allow for who could see each ad."""
        tries, wins = self._time.still_telling(self.margins, term)
        for axis, place in enumerate(term):
            if (place,) in self.skews:
                factors = self.skews[place,].factors
                if len(term) == 2:
                    factors = np.expand_dims(factors[:, : paired_size(factors.shape[1])], 2 - axis)
                tries = tries * factors
        return tries, wins

    def _take_out_time(self, with_changes: bool) -> None:
        """Fits the time, and sums each term's table over the epochs."""
        factors = {place: self.parts[place,].factors for (place,) in self._singles}
        self._time = fit_time(self.margins, factors, with_changes)
        for term, part in self.parts.items():
            tries, wins = self._still_telling(term)
            exposure = np.einsum("ea,e...a->...a", self._time.rates, tries)
            self.parts[term] = replace(part, wins=wins.sum(axis=0), exposure=exposure)

    def _sweep(self, terms: list[Term]) -> None:
        """Each term is refitted given the others as they then stand."""
        for term in terms:
            self.parts[term] = self._refitted(term)

    def _refitted(self, term: Term) -> TermFit:
        part = self.parts[term]
        wins, effects = part.in_rows(part.wins), part.in_rows(part.effects)
        expected = part.exposure * self._other_terms(term) * part.factors
        expected *= part.wins.sum() / (expected.sum() + TINY)

        without_base = part.in_rows(expected / part.base[..., None])
        prior_wins = SLOT_PRIOR_WINS if PAGE_SLOT in term else BASE_PRIOR_WINS
        base, by_ad = balance(wins, without_base, part.base.ravel(), prior_wins)
        expected = without_base * base[:, None] * by_ad
        base = base.reshape(part.base.shape)

        if PAGE_SLOT not in term:  # A slot on the page is taken to move all ads alike.
            weighing = weigh(scores_of(wins, expected, effects), expected)
            if weighing.log_factor > LOG_ODDS_AGAINST[len(term)]:
                effects, variances = improve(wins, expected, effects, weighing.variances)
                shape = part.wins.shape
                return replace(part, base=base, effects=effects.reshape(shape), variances=variances.reshape(shape))
        # A pair gets a new base only while it is open.
        return replace(part, base=base if len(term) == 1 else part.base, effects=0 * part.effects, variances=None)

    def _other_terms(self, term: Term, by_epoch: bool = False) -> Floats:
        """The mean factor of all other terms, by this one's segment and by ad. Epochs may come first."""
        if len(term) == 2:
            first, second = (
                self.parts[place,].paired_factors * self._other_features(place, term, by_epoch) for place in term
            )
            return first[..., :, None, :] * second[..., None, :, :]
        by_paired_code = self._other_features(term[0], term, by_epoch)
        codes = np.arange(len(self.parts[term].base))
        paired_codes = np.where(codes < by_paired_code.shape[-2], codes, 0)
        return by_paired_code[..., paired_codes, :]

    def _other_features(self, place: int, without: Term, by_epoch: bool) -> Floats:
        """By one feature's paired code and by ad: the product of each other feature's mean factor among those tries."""
        product = np.ones_like(self.parts[place,].paired_factors)
        for pair in self._pairs:
            if place not in pair or pair == without:
                continue
            if place == pair[0]:
                factors, other_codes = self.parts[pair[1],].paired_factors[None, :], SECOND_CODE
            else:
                factors, other_codes = self.parts[pair[0],].paired_factors[:, None], FIRST_CODE
            part = self.parts[pair]
            if part.is_open:
                factors = factors * part.factors
            product = product * weighted_mean(factors, self._tries(pair) if by_epoch else part.exposure, other_codes)
        return product

    def _centred(self, term: Term) -> TermFit:
        """Leaves each ad's mean over the whole audience to the ad's own factor."""
        part = self.parts[term]
        mean_by_ad = np.tensordot(self.audience(term), np.exp(part.effects), len(term))
        return replace(part, effects=part.effects - np.log(mean_by_ad))


def _first_guess(table: Floats, term: Term) -> TermFit:
    """A single feature's base is fitted within epochs, so that a change in the mix is not taken for one in time."""
    nothing = np.zeros(table.shape[2:])
    base = np.ones(nothing.shape[:-1])
    if len(term) == 1:
        tries, wins = table.sum(axis=ADS)
        expected = tries.T * wins.sum() / (tries.sum() + TINY)
        base, _ = balance(wins.T, expected, base, BASE_PRIOR_WINS)
    return TermFit(base, effects=nothing, variances=None, wins=nothing, exposure=nothing)
