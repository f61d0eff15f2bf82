"""Takes time out of the counts by segment: each epoch's rate, each ad's drift, and sudden changes in a segment."""

from math import prod
from typing import NamedTuple

import numpy as np

from policies.context.factors import FitByTerm, balance, mean_over_codes
from policies.context.margins import Margins, paired_size
from policies.counts.evidence import TINY, Floats, Term
from policies.inference.jumps import jump_log_ratios
from policies.inference.sums import row_sums

EPOCH_PRIOR_WINS = 0.01  # It only keeps the fit finite.
# How far an ad's own factor may stray in an epoch, as variances of its log, and the log odds against each.
DRIFTS, DRIFT_LOG_ODDS = np.array([0.0005, 0.02, 0.2]), np.array([0, 8, 10])
JUMP_VARIANCE, JUMP_LOG_ODDS = 0.2, 7.0


class TimeFit(NamedTuple):
    rates: Floats  # By epoch and ad: the wins per try that time alone gives.
    # For each feature that has any left out, by epoch and code: 0 before a sudden change, and otherwise 1.
    counted: dict[int, Floats]

    def still_telling(self, margins: Margins, term: Term) -> Floats:
        """The term's table, without what came before a sudden change in either of its features."""
        table = margins.tables[term]
        for axis, place in enumerate(term):
            if place in self.counted:
                counted = self.counted[place]
                if len(term) == 2:
                    counted = np.expand_dims(counted[:, : paired_size(counted.shape[1])], 2 - axis)
                table = table * counted[..., None]
        return table


def fit_time(margins: Margins, parts: FitByTerm, with_changes: bool) -> TimeFit:
    """Late clicks and outages need no part of their own: they lower an epoch's rate for all its ads."""
    tries, wins = margins.totals
    # By epoch and ad: what the mix of each feature's values was worth, and that of all features together.
    mixes = {place: mean_over_codes(parts[place,].factors, margins.tries((place,))) for (place,) in margins.singles}
    whole_mix = prod(mixes.values())
    exposure = tries * whole_mix
    usual_rate = wins.sum() / (exposure.sum() + TINY)
    by_epoch, by_ad = balance(wins, exposure * usual_rate, np.ones(len(wins)), EPOCH_PRIOR_WINS)
    rates = (by_epoch * usual_rate)[:, None].repeat(len(by_ad), axis=1)

    counted = {}
    for place, mix in mixes.items():
        table = margins.tables[place,]
        flags = _since_jumps(table, rates * whole_mix / mix) if with_changes else np.ones(table.shape[1:3])
        _leave_out_before_it_was_read(table[0], flags)
        if not flags.all():
            counted[place] = flags
    if with_changes:
        rates *= _drift(wins, exposure * rates * by_ad)
    return TimeFit(rates, counted)


def _drift(wins: Floats, expected: Floats) -> Floats:
    """By epoch and ad, under the drift that best explains the wins. Their variance is then m + drift * m ** 2."""
    widening = 1 + DRIFTS[:, None, None] * expected
    misfit = ((wins - expected) ** 2 / ((expected + 1) * widening) + np.log(widening)).sum(axis=(1, 2)) / 2
    prior_wins = 1 / DRIFTS[(misfit + DRIFT_LOG_ODDS).argmin()]
    return (wins + prior_wins) / (expected + prior_wins)


def _since_jumps(table: Floats, rates: Floats) -> Floats:
    """By epoch and code: 1 after the segment's clearest sudden change, and throughout if it has had none."""
    tries, wins = table
    if len(tries) < 2:
        return np.ones(tries.shape[:2])
    exposure = tries * rates[:, None]
    log_ratios = row_sums(jump_log_ratios(wins.cumsum(axis=0), exposure.cumsum(axis=0), JUMP_VARIANCE))
    if log_ratios.max() <= JUMP_LOG_ODDS:
        return np.ones(tries.shape[:2])
    last_before = np.where(log_ratios.max(axis=0) > JUMP_LOG_ODDS, log_ratios.argmax(axis=0), -1)
    return (np.arange(len(wins))[:, None] > last_before).astype(np.float64)


def _leave_out_before_it_was_read(tries: Floats, counted: Floats) -> None:
    """Before a feature was added, its value was missing for everyone. That was a time, and not a segment."""
    if not tries[:, 0].any():
        return
    by_code = row_sums(tries)
    until_first_value = slice(int(by_code[:, 1:].any(axis=1).argmax()) + 1)
    if by_code[until_first_value, 0].any():
        counted[until_first_value, 0] = 0
