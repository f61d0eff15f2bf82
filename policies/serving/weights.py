"""Gives a policy the evidence of a campaign's reward."""

import numpy as np

from policies.bandits.policy import Advice, Policy
from policies.counts.evidence import Evidence, Timeline
from policies.inference.as_clicks import as_clicks, before_silence, tracked_share
from policies.rewards.reward import Reward


def advice_for(evidence: Evidence, policy: Policy, reward: Reward) -> Advice:
    if not policy.takes(reward):
        raise ValueError(f"the policy {policy.name!r} cannot learn {reward}")
    if policy.advise and evidence.clicks.any():
        return policy.advise(evidence.timeline(), reward)
    if reward.is_money:
        evidence = as_clicks(evidence.timeline(), reward).timeline.evidence()
    elif reward.needs_conversions:
        evidence = _conversions(evidence.timeline(), policy)
    return Advice(policy.weights(evidence), policy.beliefs(evidence) if policy.beliefs else None)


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
    return Evidence(shown, conversions, lambda: Timeline(impressions, np.minimum(sales.conversions, impressions)))
