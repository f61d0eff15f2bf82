"""The gain by the logged probabilities, which needs no model.

Weighing each impression by 1 / probability gives an ad's rate over all the traffic (Horvitz and Thompson, 1952).
"""

import numpy as np

from policies.answers.estimate import Estimate
from policies.answers.gains.holdout_sample import Control
from policies.counts.evidence import Floats, Timeline
from policies.counts.parts.segments import PAGE_SLOT
from policies.counts.tags import BAND_PROBABILITIES
from policies.inference.observations import Observations

MOST_MISMATCH = 1 / 3  # Between an ad's weights and the traffic that it could have had.


def weighed(timeline: Timeline, observed: Observations, baseline: Floats, control: Control | None) -> Estimate | None:
    """The observations must be of the whole timeline, since probabilities are not counted by period.

    None unless each ad's weights add up to about the traffic that it could have had. They do not if probabilities
    are missing, or if an ad had next to no chance for a while.
    """
    if timeline.draws.by_probability is None or not _weights_stand_for_the_traffic(timeline, control):
        return None
    traffic = observed.impressions.sum(axis=1)
    took_part, offered = baseline.any(axis=0), traffic @ (baseline > 0)
    shown, clicked = timeline.draws.by_probability[:, took_part, 1:]
    weights = 1 / BAND_PROBABILITIES
    total = shown @ weights
    if (np.abs(total / offered[took_part] - 1) > MOST_MISMATCH).any():
        return None
    rates = clicked @ weights / total
    sample_sizes = total**2 / (shown @ weights**2) / observed.dispersion[took_part]
    slices, clicks = (traffic @ baseline)[took_part], observed.clicks.sum()
    variance = slices**2 @ ((rates + 2 / sample_sizes) / sample_sizes) + clicks * observed.usual_dispersion
    return Estimate.around(float(clicks - slices @ rates), float(variance))


def _weights_stand_for_the_traffic(timeline: Timeline, control: Control | None) -> bool:
    """On a page a probability depends on the slots before it, and a control that was switched off had none."""
    on_pages = timeline.segments is not None and (PAGE_SLOT,) in timeline.segments.tables
    switches = timeline.calendar and timeline.calendar.switches
    control_was_off = control and switches and control.place in switches.switched_ads()
    return not (on_pages or control_was_off)
