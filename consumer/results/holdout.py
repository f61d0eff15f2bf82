"""The holdout beside the rest of the traffic, over the periods in which there was one."""

from typing import NamedTuple

from consumer.results.result import Case
from policies.answers.holdout_sample import with_holdout_of
from policies.counts.evidence import Timeline

LEAST_FOR_ONE_AD = 100  # So many held-out impressions of one ad alone are no even split.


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
        name, timeline = f"Holdout, shown {control}", with_holdout_of(timeline, case.ads.index(control))
    if (held := timeline.draws.held_out) is None or not (periods := held[:, 0] > 0).any():
        return {}
    wholes, parts = [timeline.impressions, timeline.clicks], held[periods].sum(axis=0).tolist()
    if funnel := timeline.funnel:
        wholes += [funnel.conversions, funnel.revenue]
        parts += funnel.held_out[periods].sum(axis=0).tolist()
    rest = (float(whole[periods].sum()) - part for whole, part in zip(wholes, parts, strict=True))
    return {"Chosen by adbandit": Group(*rest), name: Group(*parts)}


def _was_shown_one_ad(timeline: Timeline) -> bool:
    """As it was while the campaign had a control."""
    if timeline.draws.held_out_by_ad is None:
        return False
    shown = timeline.draws.held_out_by_ad[:, 0]
    had_one_ad = (shown > 0).sum(axis=1) == 1
    return bool((had_one_ad & (shown.sum(axis=1) >= LEAST_FOR_ONE_AD)).any())
