"""Each ad's own rate in a segment, with an interval. Only pages need them, so they are no part of the answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from policies.answers.segment_rows import SegmentRow
from policies.counts.evidence import Floats, Timeline
from policies.counts.kinds import CLICKS, CONVERSIONS, REVENUE
from policies.inference.rates import rates_with_intervals
from policies.rewards.reward import Reward

KEYS = {CLICKS: "clicks", CONVERSIONS: "conversions", REVENUE: "revenue"}


@dataclass(frozen=True)
class Spread:
    """How much the reward varies in the whole campaign. A segment has too little data to tell that itself."""

    unit: float = 1  # As in as_clicks.py.
    dispersion: Mapping[str, float] = field(default_factory=dict)  # By ad.
    mean_order: float = 0

    @classmethod
    def of(cls, ads: Sequence[str], timeline: Timeline, unit: float, dispersion: Floats) -> Self:
        funnel = timeline.funnel
        mean_order = float(funnel.revenue.sum() / max(funnel.conversions.sum(), 1)) if funnel else 0
        return cls(unit, dict(zip(ads, dispersion.tolist(), strict=True)), mean_order)


class AdInSegment(NamedTuple):
    name: str
    impressions: float
    amount: float  # Of the reward.
    mean: float  # Per impression.
    low: float
    high: float


def rates_in(row: SegmentRow, reward: Reward, spread: Spread) -> list[AdInSegment]:
    """The leader is first. The low end ranks the rest, so that luck does not."""

    def column(key: str) -> Floats:
        return np.array([counts.get(key, 0) for counts in row.ads.values()], np.float64)

    shown, amounts = column("impressions"), column(KEYS[reward.kind])
    units = np.full(len(shown), spread.unit)
    if reward.is_money and spread.mean_order > 0:  # Larger orders vary by more.
        units *= np.maximum(amounts / np.maximum(column("conversions"), 1) / spread.mean_order, 1)
    dispersion = np.array([spread.dispersion.get(ad, 1) for ad in row.ads], np.float64)
    rates = units * rates_with_intervals(shown, amounts / units, dispersion)
    ads = map(AdInSegment, row.ads, shown.tolist(), amounts.tolist(), *rates.tolist())
    return sorted(ads, key=lambda ad: (ad.name != row.leader, -ad.low, -ad.impressions))
