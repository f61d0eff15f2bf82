"""The holdout beside the rest of the traffic, over the periods in which there was one."""

from typing import NamedTuple

import numpy as np

from consumer.results.result import Case
from policies.answers.gains.holdout_sample import with_holdout_of
from policies.counts.evidence import Flags, Floats, Timeline

LEAST_FOR_ONE_AD = 100  # So many held-out impressions of one ad alone are no even split.
MOST_DUE_IN_VAIN = 12  # Where so many held-out impressions were due and none came, there was no holdout.


class Group(NamedTuple):
    impressions: float
    clicks: float
    conversions: float = 0
    revenue: float = 0


def holdout_groups(case: Case) -> dict[str, Group]:
    """Empty if no impression was marked as held out. With a control, only that ad's count."""
    timeline, control = case.used.timeline(slice(None)), case.campaign.control
    if control is None:
        name = "Holdout" if _was_shown_one_ad(timeline) else "Holdout, split evenly"
    else:
        column = case.used.column_names(case.ads).index(control)
        name, timeline = f"Holdout, shown {control}", with_holdout_of(timeline, column)
    if (held := timeline.draws.held_out) is None or not held[:, 0].any():
        return {}
    periods = _had_a_holdout(held[:, 0], timeline.impressions.sum(axis=1), case.campaign.holdout)
    periods[: timeline.undated] = held[: timeline.undated, 0] > 0
    wholes, parts = [timeline.impressions, timeline.clicks], held[periods].sum(axis=0).tolist()
    if funnel := timeline.funnel:
        wholes += [funnel.conversions, funnel.revenue]
        parts += funnel.held_out[periods].sum(axis=0).tolist()
    rest = (float(whole[periods].sum()) - part for whole, part in zip(wholes, parts, strict=True))
    return {"Chosen by adbandit": Group(*rest), name: Group(*parts)}


def _had_a_holdout(held: Floats, traffic: Floats, declared_share: float) -> Flags:
    """By period. A short one often has no held-out impression by chance, so only a long run of those is left out."""
    has_held = held > 0
    first, last = np.flatnonzero(has_held)[[0, -1]]
    share = min(held.sum() / traffic[first : last + 1].sum(), declared_share or 1)
    run_of = has_held.cumsum()
    due_by_run = share * np.bincount(run_of, traffic * ~has_held)
    return has_held | (due_by_run[run_of] < MOST_DUE_IN_VAIN)


def _was_shown_one_ad(timeline: Timeline) -> bool:
    """As it was while the campaign had a control."""
    if timeline.draws.held_out_by_ad is None:
        return False
    shown = timeline.draws.held_out_by_ad[:, 0]
    had_one_ad = (shown > 0).sum(axis=1) == 1
    if timeline.calendar and (former := timeline.calendar.former):
        times_ms, ads, _ = former.held_out_hours()
        cells = np.unique(timeline.calendar.periods_of(times_ms) * former.shelf.ads + ads)
        ads_by_period = np.bincount(cells // former.shelf.ads, minlength=len(shown))
        had_one_ad &= (shown[:, former.pool] == 0) | (ads_by_period == 1)
    return bool((had_one_ad & (shown.sum(axis=1) >= LEAST_FOR_ONE_AD)).any())
