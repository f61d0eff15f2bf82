"""The factors of one term, which is a feature or a pair, and the arithmetic that all factors share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from policies.context.effects import AD_PRIOR_WINS
from policies.context.margins import as_in_pairs, paired_size
from policies.counts.evidence import TINY, Floats, Term
from policies.inference.fit import Curvature
from policies.inference.sums import column_sums, row_sums

MOST_STEPS, CLOSE_ENOUGH = 6, 0.05


@dataclass(frozen=True)
class TermFit:
    """A segment is one code of a feature, or one code of each in a pair. So "by segment" is one axis or two."""

    base: Floats  # By segment: its factor for all ads alike.
    effects: Floats  # By segment and ad, on the log rate.
    variances: Floats | None  # Of the effects. None while the term is shut.
    wins: Floats  # By segment and ad.
    exposure: Floats  # By segment and ad: the wins that the factor for the time alone would give.

    @property
    def is_open(self) -> bool:
        return self.variances is not None

    @cached_property
    def factors(self) -> Floats:
        """By segment and ad."""
        return self.base_by_ad * np.exp(self.effects) if self.is_open else self.base_by_ad

    @property
    def base_by_ad(self) -> Floats:
        return self.base[..., None].repeat(self.effects.shape[-1], axis=-1)

    @property
    def paired_shape(self) -> tuple[int, int]:
        """Of a single feature's table in the codes that pairs have."""
        return paired_size(len(self.base)), self.effects.shape[-1]

    @cached_property
    def paired_factors(self) -> Floats:
        return self.as_in_pairs(self.factors)

    def as_in_pairs(self, factors: Floats) -> Floats:
        """Takes a single feature's factors by code and ad. The codes that pairs lack are averaged into code 0."""
        if len(factors) == paired_size(len(factors)):
            return factors
        exposure = self.exposure + TINY
        return as_in_pairs(factors * exposure) / as_in_pairs(exposure)

    def in_rows(self, table: Floats) -> Floats:
        """A table by segment and ad, with one row for each segment."""
        return table.reshape(self.base.size, -1)

    def opened(self, base: Floats, effects: Floats, variances: Floats) -> "TermFit":
        """Takes them with one row for each segment."""
        shape = self.wins.shape
        base = base.reshape(self.base.shape)
        return TermFit(base, effects.reshape(shape), variances.reshape(shape), self.wins, self.exposure)

    def shut(self, base: Floats) -> "TermFit":
        return TermFit(base, np.zeros(self.wins.shape), None, self.wins, self.exposure)


FitByTerm = dict[Term, TermFit]


def open_terms(parts: FitByTerm) -> list[Term]:
    return [term for term, part in parts.items() if part.is_open]


def mean_over_codes(factors: Floats, weights: Floats) -> Floats:
    """The last two axes of both are a feature's codes and the ads. It is 1 where there are no weights."""
    return (column_sums(factors * weights) + TINY) / (column_sums(weights) + TINY)


def balance(wins: Floats, rest: Floats, start: Floats, prior_wins: float) -> tuple[Floats, Floats]:
    """The factors of the rows and of the ads that best explain a table's wins, each with a Gamma prior.

    `rest` has the wins to expect from all other factors, and `start` a first guess for the rows. Fitting the two in
    turn crawls where an ad is seen in hardly more than one row, so the ads take Newton steps.
    """
    by_row, by_ad = row_sums(wins) + prior_wins, column_sums(wins) + AD_PRIOR_WINS
    ads = by_ad / (start @ rest + AD_PRIOR_WINS)
    for _ in range(MOST_STEPS):
        rows = by_row / (rest @ ads + prior_wins)
        pull = ads * (rows @ rest + AD_PRIOR_WINS)
        step = Curvature(pull, rest * ads * (rows / np.sqrt(by_row))[:, None]).solve(by_ad - pull)
        longest = np.abs(step).max()
        ads = ads * np.exp(step / max(1, longest))
        if longest < CLOSE_ENOUGH:
            break
    return by_row / (rest @ ads + prior_wins), ads
