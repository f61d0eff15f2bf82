"""What all the other terms do to the cells of one.

No table has all the features at once. So each other feature enters by its mean factor among the tries of each cell,
which the table of that pair gives. That takes the others to be independent within a cell.
"""

from collections.abc import Mapping

import numpy as np

from policies.context.factors import FitByTerm, mean_over_codes
from policies.context.margins import swapped
from policies.counts.evidence import Floats, Term


def other_terms(parts: FitByTerm, term: Term, tries: Mapping[Term, Floats]) -> Floats:
    """Their mean factor, by this term's segment and by ad.

    `tries` has each pair's, by its two codes and by ad. If they have an axis of epochs first, so may the result.
    """
    if len(term) == 2:
        first, second = (parts[place,].paired_factors * _other_features(parts, place, term, tries) for place in term)
        return first[..., :, None, :] * second[..., None, :, :]
    by_paired_code = _other_features(parts, term[0], term, tries)
    if by_paired_code.shape[-2] == len(parts[term].base):
        return by_paired_code
    paired_codes = np.arange(len(parts[term].base))
    paired_codes[by_paired_code.shape[-2] :] = 0
    return by_paired_code.take(paired_codes, axis=-2)


def _other_features(parts: FitByTerm, place: int, without: Term, tries: Mapping[Term, Floats]) -> Floats:
    """By one feature's paired code and by ad: the product of each other feature's mean factor among those tries."""
    product = np.ones(parts[place,].paired_shape)
    for pair, weights in tries.items():
        if place not in pair or pair == without:
            continue
        is_first = place == pair[0]
        factors = parts[pair[1] if is_first else pair[0],].paired_factors
        if parts[pair].is_open:
            factors = factors * (parts[pair].factors if is_first else swapped(parts[pair].factors))
        product = product * mean_over_codes(factors, weights if is_first else swapped(weights))
    return product
