"""From a campaign's history and definition to what it serves."""

import numpy as np

from policies import funnel
from policies.bandits import prove
from policies.context.advice import Advice, advise
from policies.context.audience import Audience
from policies.counts.evidence import Evidence, Floats, Reward
from policies.inference.as_clicks import as_clicks, before_silence, tracked_share
from policies.inference.observations import Observations
from policies.inference.verdict import judge
from policies.serving.registry import POLICIES, WITH_HISTORY


def weights_and_advice(evidence: Evidence, policy: str, reward: Reward) -> tuple[Floats, Advice | None]:
    """There is advice if segments may get weights of their own."""
    if policy not in WITH_HISTORY or not evidence.clicks.any():
        return POLICIES[policy](evidence if reward == "clicks" else _conversions(evidence, policy)), None
    timeline = evidence.timeline()
    if reward == "clicks" and not timeline.segments:
        return POLICIES[policy](Evidence(evidence.impressions, evidence.clicks, lambda: timeline)), None
    advice = advise(timeline) if reward == "clicks" else funnel.advise(timeline, reward)
    if policy == "adaptive":
        return advice.weights, advice
    rewarded = as_clicks(timeline, reward).timeline
    fair = audience.timeline if (audience := Audience.of(rewarded)) else rewarded
    return prove.split(judge(Observations.of(fair), int(advice.weights.argmax())), advice.weights), None


def _conversions(evidence: Evidence, policy: str) -> Evidence:
    """Of the time for which they were read. `ucb` would never leave an ad whose impressions did not count."""
    if not (sales := (timeline := evidence.timeline()).funnel):
        return Evidence(evidence.impressions, 0 * evidence.clicks)
    heard = tracked_share(timeline, sales) * (1 if policy == "ucb" else before_silence(sales))
    shown = np.rint((timeline.impressions * heard).sum(axis=0)).astype(np.int64)
    return Evidence(shown, np.minimum(sales.conversions.sum(axis=0).astype(np.int64), shown))
