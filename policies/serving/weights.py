"""Gives a policy the evidence of a campaign's reward."""

import numpy as np

from policies.bandits.policy import Advice, Policy
from policies.context.eligible import among_eligible
from policies.counts.evidence import Evidence, Floats, Timeline
from policies.counts.kinds import CONVERSIONS
from policies.eligibility.doubts import trust, with_doubts
from policies.inference.as_clicks import as_clicks, before_silence, tracked_share
from policies.rewards.reward import Reward


def advice_for(evidence: Evidence, policy: Policy, reward: Reward) -> Advice:
    if not policy.takes(reward):
        raise ValueError(f"the policy {policy.name!r} cannot learn {reward}")
    if policy.advise and (evidence.clicks.any() or (reward.needs_conversions and _sells_after_views(evidence))):
        return policy.advise(evidence.timeline(), reward)
    if reward.is_money:
        evidence = as_clicks(evidence.timeline(), reward).timeline.evidence()
    elif reward.needs_conversions:
        evidence = _conversions(evidence.timeline(), policy)
    if policy.beliefs and evidence.has_absences:
        return _among_eligible(evidence, policy)
    return Advice(policy.weights(evidence), policy.beliefs(evidence) if policy.beliefs else None)


def _sells_after_views(evidence: Evidence) -> bool:
    funnel = evidence.timeline().funnel
    return bool(funnel and funnel.views and funnel.views.conversions.any())


def _among_eligible(evidence: Evidence, policy: Policy) -> Advice:
    """For a policy that takes plain totals: those that each ad would have had with the whole audience."""
    assert policy.beliefs
    timeline = among_eligible(evidence.timeline())
    shown, clicks = timeline.exposure.sum(axis=0), timeline.clicks.sum(axis=0)

    def totals(kept: Floats | float) -> Evidence:
        return Evidence(np.ceil(shown * kept).astype(np.int64), np.rint(clicks * kept).astype(np.int64))

    beliefs = policy.beliefs(totals(1))
    if not beliefs.variances.all():  # It is sure of its order, and explores in its own way.
        return Advice(policy.weights(totals(1)), beliefs)
    beliefs = with_doubts(beliefs, [timeline.overlap], sharpness=1)
    return Advice(policy.weights(totals(trust(beliefs))), beliefs)


def _conversions(timeline: Timeline, policy: Policy) -> Evidence:
    """Of the time for which they were read."""
    sales = timeline.funnel
    if not sales:
        return Timeline(timeline.impressions, np.zeros_like(timeline.clicks)).evidence()
    heard = tracked_share(timeline, sales)
    if policy.holds_through_silence:
        heard = heard * before_silence(sales)
    impressions = timeline.impressions * heard
    shown = np.rint(impressions.sum(axis=0)).astype(np.int64)
    conversions = np.minimum(sales.conversions.sum(axis=0).astype(np.int64), shown)
    absences = timeline.absences and timeline.absences._replace(wins=CONVERSIONS)
    converting = Timeline(impressions, np.minimum(sales.conversions, impressions), absences=absences)
    return Evidence(shown, conversions, lambda: converting, absences is not None)
