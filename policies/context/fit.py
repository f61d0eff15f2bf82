"""The rate of each ad in each segment, fitted from the tables of single features and of pairs.

The rate is the product of a factor for the time, one for the ad, a base factor for each feature's value, and
exp(effect) for the ad in each open term. A term is a feature or a pair, and is open only while the counts make it
likelier than not that it changes how the ads compare. So features that do not matter cost next to nothing.

sweeps.py does the fitting. This is what can be read from the fit.
"""

from dataclasses import replace

import numpy as np

from policies.context.factors import mean_over_codes, open_terms
from policies.context.margins import Margins, swapped
from policies.context.others import other_terms
from policies.context.skews import Skews
from policies.context.sweeps import fit_terms, telling_counts
from policies.counts.evidence import TINY, Floats, Term
from policies.inference.sums import column_sums, row_sums

FITTING_ROUNDS = 30


class SegmentFit:
    def __init__(self, margins: Margins, skews: Skews) -> None:
        """The margins must hold a win."""
        self.margins, self.skews = margins, skews
        self.parts, self._time = fit_terms(margins, skews)
        self.open = open_terms(self.parts)
        self._worth_by_terms: dict[frozenset[Term], Floats] = {}

        # Each ad's mean over the whole audience is left to the ad's own factor.
        for term in self.open:
            part = self.parts[term]
            mean_by_ad = np.tensordot(self.audience(term), np.exp(part.effects), len(term))
            self.parts[term] = replace(part, effects=part.effects - np.log(mean_by_ad))

    def worth(self, terms: list[Term]) -> Floats:
        """By epoch and ad, the mean over its tries of their base factors and these terms' effects."""
        chosen = frozenset(terms)
        if chosen not in self._worth_by_terms:
            self._worth_by_terms[chosen] = self._worth(chosen)
        return self._worth_by_terms[chosen]

    def _worth(self, terms: frozenset[Term]) -> Floats:
        """The mean of a product is the product of the means, times what each pair's dependence adds to that."""
        factors = {term: part.factors if term in terms else part.base_by_ad for term, part in self.parts.items()}
        worth, paired = np.ones(self.margins.totals.shape[1:]), {}
        for single in self.margins.singles:
            worth *= mean_over_codes(factors[single], self.margins.tries(single))
            paired[single[0]] = self.parts[single].as_in_pairs(factors[single])
        for pair in self.margins.pairs:
            tries, first, second = self.margins.tries(pair), paired[pair[0]], paired[pair[1]]
            epochs, *_, ads = tries.shape
            both = first[:, None] * second * factors[pair]
            together = mean_over_codes(both.reshape(-1, ads), tries.reshape(epochs, -1, ads))
            first_alone = mean_over_codes(first, column_sums(tries))
            second_alone = mean_over_codes(second, column_sums(swapped(tries)))
            worth *= together / (first_alone * second_alone)
        return worth

    def inflation(self, without: Term = (), by_audience: bool = True) -> Floats:
        """For each ad, how many times less its tries tell once it is compared with others only within segments.

        Where an ad has an audience of its own, that is within each audience, unless `by_audience` is false.
        """
        worst = np.ones(self.margins.totals.shape[-1])
        for single in set(self.margins.singles) - {without}:
            tries = self.margins.tries(single)
            if by_audience and single in self.skews:
                missing = self.skews[single].missing
                audiences = np.array([(tries * share).sum(axis=0) for share in (missing, 1 - missing)])
            else:
                audiences = tries.sum(axis=0, keepdims=True)
            audiences *= self.parts[single].base[:, None]  # By audience, code and ad.
            worst = np.maximum(worst, _information(column_sums(audiences)) / _information(audiences))
        return worst

    def without_effects(self, term: Term) -> tuple[Floats, Floats]:
        """By segment and ad: the wins, and those to expect if the term had no effects.

        Every epoch has its own factors for the segments and the ads, so nothing that changes over time can pass for
        an effect. They are fitted in turn.
        """
        tries, wins = telling_counts(self._time, self.margins, self.skews, term)
        others = other_terms(self.parts, term, {pair: self.margins.tries(pair) for pair in self.margins.pairs})
        by_epoch_segment_and_ad = (len(tries), self.parts[term].base.size, -1)
        expected, wins = (tries * others).reshape(by_epoch_segment_and_ad), wins.reshape(by_epoch_segment_and_ad)
        by_segment, by_ad = row_sums(wins), column_sums(wins)
        for _ in range(FITTING_ROUNDS):
            expected *= (by_segment / (row_sums(expected) + TINY))[:, :, None]
            expected *= (by_ad / (column_sums(expected) + TINY))[:, None, :]
        return wins.sum(axis=0), expected.sum(axis=0)

    def audience(self, term: Term) -> Floats:
        """Each segment's share of the wins that an average ad would have."""
        shares = row_sums(self.margins.tries(term).sum(axis=0)) * self.parts[term].base
        if len(term) == 2:
            singles = (self.parts[place,] for place in term)
            first, second = (single.as_in_pairs(single.base_by_ad).mean(axis=1) for single in singles)
            shares = shares * first[:, None] * second
        return shares / (shares.sum() + TINY)


def _information(tries: Floats) -> Floats:
    """For each ad, if it is compared with the others only within groups. The ads are the last axis."""
    by_group = tries.reshape(-1, tries.shape[-1])
    return column_sums(by_group * (1 - by_group / (row_sums(by_group) + TINY)[:, None])) + 1
