"""The shares of traffic that show whether an ad's clicks are back, and whether the other ads' still come."""

from math import exp
from typing import NamedTuple

import numpy as np

from policies.bandits.adaptive.parameters import Parameters
from policies.counts.evidence import Floats
from policies.inference.cells import Cells
from policies.inference.dips import Dip


class Limits(NamedTuple):
    """By ad, on the shares of those whose dips are still in doubt."""

    least: Floats  # What an ad keeps, if it would have that much but for its dip.
    most: Floats


def held_shares(silent: list[Dip], never_clicked: list[Dip], cells: Cells, parameters: Parameters) -> Floats:
    """The share that each ad is held to, or 0. It leaves at least one ad free, to take the rest."""
    ads = len(cells.clicks)
    held = np.zeros(ads)
    for dip in silent:
        if _awaits_witnesses(dip, parameters):
            part = dip.clicks_due / sum(each.clicks_due for each in silent)
            held[dip.ad] = (1 - parameters.witness_share) * part
        else:
            held[dip.ad] = _silent_share(dip, cells, parameters) / len(silent)
    if held.all():
        return np.zeros(ads)

    rest, free = 1 - held.sum(), np.flatnonzero(held == 0)
    if silent and not any(dip.others_work for dip in silent):
        # The next best ad may be broken too, so each of the others gets its turn to show a click.
        held[free] = rest / len(free)
        most_clicked = free[cells.clicks[free].sum(axis=1).argmax()]
        held[most_clicked] = 0
    elif len(never_clicked) < len(free):
        for dip in never_clicked:
            share = _probing_share(dip, cells, parameters) / len(never_clicked)
            held[dip.ad] = rest * np.clip(share, parameters.even_share / ads, 1 / ads)
    return held


def limits_in_doubt(doubted: list[Dip], cells: Cells, parameters: Parameters) -> Limits:
    """A leader whose clicks are clearly missing leaves the other ads enough to show whether theirs still come."""
    least, most = np.zeros(len(cells.clicks)), np.ones(len(cells.clicks))
    for dip in doubted:
        least[dip.ad] = _probing_share(dip, cells, parameters) / len(doubted)
        age_ms = cells.ends_ms[-1] - cells.starts_ms[dip.cells.start]
        if dip.is_clear and age_ms >= parameters.witness_after_ms:
            most[dip.ad] = 1 - parameters.witness_share
    return Limits(least, most)


def held_within(limits: Limits, held: Floats, counted: Floats, excused: Floats) -> Floats:
    """Takes the weights with the doubted dips and without them, and also holds each ad that is outside its limits."""
    rest = 1 - held.sum()
    least, most = np.minimum(rest * limits.least, excused), rest * limits.most
    has_too_little = counted < least / 2  # Holding an ad takes it out of its segments, which a small gap is not worth.
    has_too_much = (limits.most < 1) & (counted > most)
    shares = np.select([held > 0, has_too_little, has_too_much], [held, least, most], 0)
    return held if shares.all() else shares


def _awaits_witnesses(dip: Dip, parameters: Parameters) -> bool:
    """Only the other ads can show whether all clicks have stopped. Until they do, the silent ones keep most traffic."""
    return not dip.others_work and dip.others_due < parameters.witness_share * dip.clicks_due


def _silent_share(dip: Dip, cells: Cells, parameters: Parameters) -> float:
    """It grows with the evidence that the clicks are back."""
    return min(exp(dip.recovery) * _probing_share(dip, cells, parameters), parameters.recovering_share)


def _probing_share(dip: Dip, cells: Cells, parameters: Parameters) -> float:
    """The cost of probing a dead link grows with the logarithm of the time, and the wait for a repair with the time.

    An ad that is flagged as never clicked gets less, since one click is enough.
    """
    is_flagged = dip.never_clicked and dip.is_sure
    clicks = parameters.launch_probing_clicks if is_flagged else parameters.probing_clicks
    clicks_since = float(cells.clicks[:, dip.cells].sum())
    return min(parameters.probing_share, clicks / (clicks_since + 1))
