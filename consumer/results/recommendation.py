"""What a campaign's state says: what to show."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from consumer.learner.campaigns.catalog import Campaign
from consumer.learner.counts.totals import ShardCounts
from policies.bandits import thompson, uniform
from policies.bandits.policy import Policy
from policies.counts.evidence import require_finite
from policies.rewards import clicks as click_reward
from policies.rewards import conversions
from policies.rewards.reward import Reward
from policies.serving.draw import recommend
from policies.serving.floors import with_floors
from policies.serving.published import rule
from policies.serving.weights import weights_and_advice

FALLING_BACK = "Its policy has failed, so it is served by a simpler one. The worker's log says why."


class Decision(NamedTuple):
    ad: str | None
    weights: dict[str, float]
    policy: str
    impressions: int
    clicks: int
    holdout: float
    context: dict[str, Any] | None = None  # The rule for segments, while a feature matters.
    fault: Exception | None = None  # Why `policy` is not the campaign's own.

    def as_message(self) -> dict[str, Any]:
        message = self._asdict()
        del message["fault"]
        if not self.context:
            del message["context"]
        return message


def decide(
    counts: ShardCounts, campaign: Campaign, policy: Policy | None = None, reward: Reward | None = None
) -> Decision:
    """By the campaign's own policy and reward, unless others are given."""
    policy, reward = policy or campaign.policy, reward or campaign.reward
    impressions, clicks = (sum(column.tolist()) for column in counts.totals(campaign.slots_of(campaign.slots)))
    ads = campaign.eligible
    if not ads:
        return Decision(None, {}, policy.name, impressions, clicks, campaign.spec.holdout)
    floors = np.array(campaign.spec.floors(ads), float)
    weights, advice = weights_and_advice(counts.evidence(campaign, ads), policy, reward)
    require_finite(weights, f"{policy.name}'s weight")
    by_segment = rule(advice, ads, floors, counts.features(campaign)) if advice else None
    weights = with_floors(weights, floors)
    drawn = ads[recommend(weights, campaign.seed, impressions, clicks)]
    by_ad = dict(zip(ads, weights.tolist(), strict=True))
    return Decision(drawn, by_ad, policy.name, impressions, clicks, campaign.spec.holdout, by_segment)


def decide_or_fall_back(counts: ShardCounts, campaign: Campaign) -> Decision:
    """State is permanent, so a history that breaks a policy would otherwise stop every worker for good."""
    try:
        return decide(counts, campaign)
    except Exception as error:
        fault = error
    with suppress(Exception):
        nearest = campaign.reward if thompson.POLICY.takes(campaign.reward) else conversions.REWARD
        return decide(counts, campaign, thompson.POLICY, nearest)._replace(fault=fault)
    return decide(counts, campaign, uniform.POLICY, click_reward.REWARD)._replace(fault=fault)  # It reads no history.
