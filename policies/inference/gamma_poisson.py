"""Counts that are Poisson, at a rate with a Gamma prior."""

import numpy as np
from scipy.special import gammaln

from policies.counts.evidence import Floats


def log_evidence(shape_before: Floats, rate_before: Floats, shape_after: Floats, rate_after: Floats) -> Floats:
    """The log chance of the counts that led from one Gamma to the other, up to a term that has no prior in it.

    The chance of c counts in exposure x, with a Gamma(a, b) rate integrated out, is the negative binomial
    x ** c / c! * Z(a + c, b + x) / Z(a, b), where Z(a, b) = gamma(a) / b ** a.
    """
    return _log_z(shape_after, rate_after) - _log_z(shape_before, rate_before)


def _log_z(shape: Floats, rate: Floats) -> Floats:
    return gammaln(shape) - shape * np.log(rate)
