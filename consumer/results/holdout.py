"""The holdout beside the rest of the traffic, over the periods in which there was one."""

from typing import NamedTuple

from consumer.results.result import Case


class Group(NamedTuple):
    impressions: float
    clicks: float
    conversions: float = 0
    revenue: float = 0


def holdout_groups(case: Case) -> dict[str, Group]:
    """Empty if no impression was marked as held out."""
    timeline = case.used.timeline(slice(None))
    if (held := timeline.draws.held_out) is None or not (periods := held[:, 0] > 0).any():
        return {}
    wholes, parts = [timeline.impressions, timeline.clicks], held[periods].sum(axis=0).tolist()
    if funnel := timeline.funnel:
        wholes += [funnel.conversions, funnel.revenue]
        parts += funnel.held_out[periods].sum(axis=0).tolist()
    rest = (float(whole[periods].sum()) - part for whole, part in zip(wholes, parts, strict=True))
    return {"Chosen by adbandit": Group(*rest), "Holdout, split evenly": Group(*parts)}
