"""Judges the wait for an ad's first click, when it has no rate yet to fall from."""

from math import log1p

import numpy as np

from policies.counts.evidence import TINY
from policies.counts.zone import HOUR_MS
from policies.inference.dips.dip import Dip
from policies.inference.dips.survey import MOST_TIMES_OTHERS, Survey
from policies.inference.dips.witnesses import hear_others

# These are in clicks due, so such a wait has a chance of about exp(-due).
LAUNCH_SUSPECT, LAUNCH_SURE = 4.0, 10.0
# While it has had none, they are due at the other ads' rate. Two can starve it, and a poor ad may miss many.
NEVER_CLICKED_SUSPECT, NEVER_CLICKED_SURE = 1.5, 20.0
LAUNCH_MS = HOUR_MS  # Most ads that are only unlucky have their first click sooner, at no cost in probing.
LAUNCH_IMPRESSIONS = 50  # A poor ad often has no click in fewer, however well the others do.


def find_launches(survey: Survey) -> list[Dip]:
    """The ads that waited suspiciously long for their first click, or still do."""
    is_waiting = survey.cells.clicks.cumsum(axis=1) == 0
    waited = survey.exposure * is_waiting
    has_waited = waited.sum(axis=1) >= LAUNCH_IMPRESSIONS
    # The other ads' clicks, scaled to this one's exposure. Their nights and outages make none due.
    others_exposure = survey.exposure.sum(axis=0) - survey.exposure
    beside = np.minimum(waited / (others_exposure + TINY), 1) @ survey.clicks.sum(axis=0)
    ads = np.flatnonzero(has_waited & (beside >= NEVER_CLICKED_SUSPECT)).tolist()
    found = (_launch(survey, ad, int(is_waiting[ad].sum()), float(beside[ad])) for ad in ads)
    return [dip for dip in found if dip]


def _launch(survey: Survey, ad: int, first_click: int, clicks_beside: float) -> Dip | None:
    """`first_click` is the number of its cell, or of all the cells if there is none."""
    exposure, clicks = survey.exposure[ad], float(survey.clicks[ad].sum())
    before, after = float(exposure[:first_click].sum()), float(exposure[first_click:].sum())
    # The other ads' rate is worth one click, so the ad's own soon takes over.
    due = before * (clicks + 1) / (after + before / clicks_beside)
    never_clicked = not clicks
    suspect, sure = (NEVER_CLICKED_SUSPECT, NEVER_CLICKED_SURE) if never_clicked else (LAUNCH_SUSPECT, LAUNCH_SURE)
    if due < suspect:
        return None
    cells = slice(int(exposure.nonzero()[0][0]), first_click)
    if survey.cells.ends_ms[first_click - 1] - survey.cells.starts_ms[cells.start] < LAUNCH_MS:
        return None

    if never_clicked:
        due = min(due, before * float(np.median(survey.rates[survey.rates > 0])))
        evidence = due
    else:
        due = min(due, MOST_TIMES_OTHERS * clicks_beside)
        # With a steady rate, each click would have come after that time with the chance after / (before + after).
        heard = min(float(exposure[cells] @ hear_others(survey, ad, cells).factors), before)
        evidence = min(clicks * log1p(heard / (after + TINY)), due)
    if due < suspect:
        return None

    is_sure = evidence >= sure and evidence >= sure * _dispersion(survey, ad)
    return Dip(
        ad,
        cells,
        with_edges=slice(cells.start, first_click + 1),
        lasts=never_clicked,
        is_clear=is_sure,
        is_sure=is_sure,
        clicks_due=due,
        others_work=True,
        others_due=clicks_beside,
        recovery=0 if never_clicked else np.inf,
        never_clicked=never_clicked,
    )


def _dispersion(survey: Survey, ad: int) -> float:
    """An ad with few clicks cannot show that they come in clusters, but the whole campaign does."""
    return survey.dispersion(ad, survey.clicks.sum(axis=0), survey.rates @ survey.exposure)
