"""Where every conversion needs a click, their rate is the click rate times the conversions per click."""

import numpy as np

from policies.context.eligible import fit_stage
from policies.counts.evidence import Timeline
from policies.counts.kinds import CLICKS
from policies.funnel.pooling import pooled
from policies.funnel.stages import (
    Converting,
    Stage,
    clicking,
    current_counts,
    fit_segments,
    has_enough_for_context,
    worth,
)


def converting(timeline: Timeline) -> Converting:
    """The timeline must hold a click."""
    clicks = clicking(timeline)
    return Converting([clicks.stage, _per_click(timeline, clicks.stage)], clicks.on_trial, clicks.held)


def _per_click(timeline: Timeline, click_stage: Stage) -> Stage:
    funnel, appeal = timeline.funnel, click_stage.factor.means
    if not (funnel and funnel.conversions.any()):
        none = np.zeros(len(appeal))
        return Stage(pooled(none, none, appeal))
    fit = None
    if has_enough_for_context(timeline):
        fit = fit_segments(timeline, CLICKS, timeline.clicks, funnel.conversions)
    clicks, overlap = fit_stage(timeline, fit, CLICKS, funnel.clicks * worth(timeline, fit), funnel.conversions)
    wins, tries = current_counts(Timeline(clicks, funnel.conversions, funnel.delays))
    return Stage(pooled(wins, tries, appeal), fit, overlap)
