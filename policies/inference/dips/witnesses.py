"""What the other ads did during one ad's dip. An outage or a bad night of the whole campaign is no ad's fault."""

from typing import NamedTuple

import numpy as np

from policies.counts.evidence import Floats
from policies.inference.dips.scores import SUSPECT, highest_runs, score
from policies.inference.dips.survey import Survey

WITNESS = 3.0  # The other ads are working once their score is this far below 0, which takes two clicks or more.
LEVEL_PRIOR = 5.0  # In clicks: the worth of the belief that the other ads were at their usual rates.


class Others(NamedTuple):
    factors: Floats  # By cell, on the clicks due. It is 0 where they had a dip too.
    due: float  # Outside those cells,
    clicks: float  # as are these.

    @property
    def are_working(self) -> bool:
        return bool(score(self.due, self.clicks) <= -WITNESS)


def hear_others(survey: Survey, ad: int, cells: slice) -> Others:
    due, clicks = _counts_of_others(survey, ad, cells)
    is_heard = np.ones(len(due))
    for run in highest_runs(due, clicks):
        is_heard[run] = 0
    all_due, all_clicks = float(due @ is_heard), float(clicks @ is_heard)
    level = min(1, (all_clicks + LEVEL_PRIOR) / (all_due + LEVEL_PRIOR))
    return Others(is_heard * level, all_due, all_clicks)


def _counts_of_others(survey: Survey, ad: int, cells: slice) -> tuple[Floats, Floats]:
    """The clicks that were due and those that came, by cell.

    Ads with dips of their own are passed over, if the rest show that clicks still came, or may yet show it.
    """
    is_other = survey.all_but(ad)
    due = survey.rates[is_other, None] * survey.exposure[is_other, cells]
    clicks = survey.clicks[is_other, cells]
    is_dipping = survey.is_dipping[is_other, cells]

    is_rest = ~is_dipping & is_dipping.any(axis=0)
    due_of_rest = due[is_rest].sum()
    score_of_rest = score(due_of_rest, clicks[is_rest].sum())
    may_yet_show = cells.stop == survey.cell_count and due_of_rest > 0 and score_of_rest < SUSPECT
    if score_of_rest <= -WITNESS or may_yet_show:
        due, clicks = due * ~is_dipping, clicks * ~is_dipping
    return due.sum(axis=0), clicks.sum(axis=0)
