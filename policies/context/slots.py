"""What an ad's slots on the page were worth, period by period."""

import numpy as np

from policies.context.fit import SegmentFit
from policies.counts.evidence import TINY, BySlot, Floats, Timeline
from policies.counts.kinds import IMPRESSIONS
from policies.counts.parts.segments import PAGE_SLOT
from policies.counts.tables import grown

SLOT = (PAGE_SLOT,)


def mean_factors(timeline: Timeline, fit: SegmentFit, otherwise: Floats) -> Floats:
    """By period and ad. `otherwise` is for the periods whose slots were not counted ad by ad."""
    if not timeline.segments or timeline.segments.slots is None:
        return otherwise
    shown = _by_slot(timeline, IMPRESSIONS, timeline.impressions)
    factors = np.einsum("psa,s->pa", shown, _factors(fit, shown)) / (shown.sum(axis=1) + TINY)
    return np.where(shown[:, 1:].sum(axis=(1, 2))[:, None] > 0, factors, otherwise)


def split_by_slot(timeline: Timeline, fit: SegmentFit) -> BySlot | None:
    if not timeline.segments or timeline.segments.slots is None or SLOT not in fit.parts:
        return None
    kind, unit = timeline.segments.wins
    exposure = _by_slot(timeline, IMPRESSIONS, timeline.impressions)
    exposure *= _factors(fit, exposure)[:, None]
    if SLOT in fit.skews:
        exposure *= (
            fit.skews[SLOT].factors[timeline.segments.epochs].take(range(exposure.shape[1]), axis=1, mode="clip")
        )
    wins = _by_slot(timeline, kind, timeline.clicks * unit)
    shares = np.array([each / (each.sum(axis=1, keepdims=True) + TINY) for each in (exposure, wins)])
    return BySlot(shares, fit.inflation(by_audience=False) / fit.inflation(without=SLOT, by_audience=False))


def _by_slot(timeline: Timeline, kind: int, totals: Floats) -> Floats:
    """By period, slot and ad. Slot 0 has what was on no page."""
    assert timeline.segments
    assert timeline.segments.slots is not None
    on_pages = np.maximum(grown(timeline.segments.slots, (0, kind + 1, 0, 0))[:, kind][..., timeline.segments.ads], 0)
    return np.hstack([np.maximum(totals - on_pages.sum(axis=1), 0)[:, None], on_pages])


def _factors(fit: SegmentFit, by_slot: Floats) -> Floats:
    return fit.parts[SLOT].base.take(range(by_slot.shape[1]), mode="clip")
