"""What a campaign's state says: what to show."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from adbandit._control import ControlHoldout
from adbandit._rule import NOTHING, read_rule
from consumer.config.campaigns_file import CampaignSpec
from consumer.journal.ending import Ending
from consumer.learner.campaigns.catalog import Campaign
from consumer.learner.counts.totals import SUMS, ShardCounts
from consumer.results.weights.allowances import Allowances, Hold, Moment
from policies.bandits import thompson, uniform
from policies.bandits.policy import Advice, Policy
from policies.counts.evidence import Floats, require_finite
from policies.rewards import clicks as click_reward
from policies.rewards import conversions
from policies.rewards.reward import Reward
from policies.serving import published
from policies.serving.draw import recommend
from policies.serving.floors import with_floors
from policies.serving.ranked import in_order
from policies.serving.weights import advice_for

FALLING_BACK = "Its policy has failed, so it is served by a simpler one. The worker's log says why."


class Split(NamedTuple):
    """How the traffic is divided. Its first three fields are published."""

    weights: dict[str, float]
    rule: dict[str, Any] | None = None  # For visitors who may not see every ad, and for later moments.
    context: dict[str, Any] | None = None  # For segments, while a feature matters.
    filled: float = 1  # The share of the traffic for which caps leave an ad. The weights divide that.
    lease_ends_ms: dict[str, int] = {}
    control: ControlHoldout | None = None  # The weights include its share.


class Decision(NamedTuple):
    ad: str | None
    split: Split
    policy: str
    impressions: int
    clicks: int
    holdout: float  # The share that is split evenly.
    allowances: Allowances | None = None  # None if the campaign has no dates and no caps.
    fault: Exception | None = None  # Why `policy` is not the campaign's own.
    ending: Ending | None = None

    @property
    def renewal_ms(self) -> int | None:
        return self.allowances.renewal_ms(self.split.lease_ends_ms) if self.allowances else None

    def as_message(self) -> dict[str, Any]:
        weights, rule, context, *_ = self.split
        message: dict[str, Any] = {"ad": self.ad, "weights": weights, "policy": self.policy}
        message |= {"impressions": self.impressions, "clicks": self.clicks, "holdout": self.holdout}
        if self.ending:
            message |= {"ended": True, "leader": self.ending.leader, "final": self.ending.final}
        control = self.split.control and self.split.control.published()
        parts = {"control": control, "rule": rule, "context": context}
        return message | {key: part for key, part in parts.items() if part}


def decide(
    counts: ShardCounts, campaign: Campaign, moment: Moment, policy: Policy | None = None, reward: Reward | None = None
) -> Decision:
    """By the campaign's own policy and reward, unless others are given."""
    policy, reward, spec = policy or campaign.policy, reward or campaign.reward, campaign.spec
    impressions, clicks = (int(counts.by_campaign[name][campaign.number]) for name in SUMS)
    allowances = Allowances(counts, campaign, moment) if spec.has_limits else None
    ads = list(filter(allowances.may_yet_be_shown, campaign.eligible)) if allowances else campaign.eligible
    split, drawn = Split({}), None
    ending = campaign.ending if allowances and allowances.has_ended else None
    if ads and ending and allowances:
        split = _within_limits(in_order(ads, ending.ranking), ads, np.zeros(len(ads)), None, allowances)
    elif ads:
        advice = advice_for(counts.evidence(campaign, ads), policy, reward)
        require_finite(advice.weights, f"{policy.name}'s weight")
        floors = np.array(spec.floors(ads), float)
        control = _control_holdout(spec, ads, allowances)
        if allowances:
            split = _within_limits(advice, ads, floors, control, allowances)
        else:
            split = _unlimited(advice, ads, floors, control)
        if advice.departures:
            taken_bytes = published.size_of(split.rule) if allowances else 0
            split = _with_context(split, published.context(advice, ads, floors, counts.features(campaign), taken_bytes))
    if split.weights:
        weights = np.array(list(split.weights.values()))
        drawn = list(split.weights)[recommend(weights, campaign.seed, impressions, clicks)]
    even_holdout = spec.holdout if spec.control is None and not ending else 0.0
    return Decision(drawn, split, policy.name, impressions, clicks, even_holdout, allowances, ending=ending)


def _control_holdout(spec: CampaignSpec, ads: list[str], allowances: Allowances | None) -> ControlHoldout | None:
    """There is none while the control may not be shown, and it is no larger than the control's cap."""
    if spec.control is None or not spec.holdout or spec.control not in ads:
        return None
    caps = allowances.max_weights([spec.control]) if allowances else {}
    return ControlHoldout(spec.control, min(spec.holdout, caps.get(spec.control, 1)))


def _unlimited(advice: Advice, ads: list[str], floors: Floats, control: ControlHoldout | None) -> Split:
    weights = dict(zip(ads, with_floors(advice.weights, floors).tolist(), strict=True))
    rule = published.rule(advice, ads, floors, with_shares=bool(floors.any()))
    return Split(control.added_to(weights) if control else weights, rule, control=control)


def _within_limits(
    advice: Advice, ads: list[str], floors: Floats, control: ControlHoldout | None, allowances: Allowances
) -> Split:
    """The weights are what the client's own rule gives for a visitor who may see every ad now."""
    later = {ad for ad in ads if allowances.hold(ad) == Hold.NOT_STARTED}
    if later or allowances.max_weights(ads):
        rule = published.rule(advice, ads, floors, with_shares=True)
        now = [ad for ad in ads if ad not in later]
        as_read = read_rule(rule | allowances.published(ads, {}), sorted(ads), {})
        if control and control.ad in now:
            shares = control.added_to(control.rule_outside(as_read).weights(now))
        else:
            shares = as_read.weights(now)
        filled = sum(shares[ad] for ad in now) if NOTHING in shares else 1
        split = Split({ad: round(shares[ad] / filled, 9) for ad in now}, rule, filled=filled, control=control)
    else:
        split = _unlimited(advice, ads, floors, control)
    shown = {ad: split.filled * split.weights[ad] if ad in split.weights else 1 / len(ads) for ad in ads}
    if control and control.ad in later:
        shown[control.ad] = control.overall(control.ad, shown[control.ad])
    lease_ends_ms = allowances.lease_ends_ms(shown)
    rule = (split.rule or {}) | allowances.published(ads, lease_ends_ms) | ({"later": sorted(later)} if later else {})
    return split._replace(rule=rule, lease_ends_ms=lease_ends_ms)


def _with_context(split: Split, context: dict[str, Any] | None) -> Split:
    """A reader that knows nothing of `rule` would break its limits by following the context, so it is not shown it."""
    rule = split.rule or {}
    if context and ("later" in rule or any("max_weight" in own for own in rule.get("limits", {}).values())):
        return split._replace(rule=rule | {"context": context})
    return split._replace(context=context)


def decide_or_fall_back(counts: ShardCounts, campaign: Campaign, moment: Moment) -> Decision:
    """State is permanent, so a history that breaks a policy would otherwise stop every worker for good."""
    try:
        return decide(counts, campaign, moment)
    except Exception as error:
        fault = error
    with suppress(Exception):
        nearest = campaign.reward if thompson.POLICY.takes(campaign.reward) else conversions.REWARD
        return decide(counts, campaign, moment, thompson.POLICY, nearest)._replace(fault=fault)
    # This reads no history, and so holds back the ads with a cap on impressions.
    blind = moment._replace(complete_until_ms=0)
    return decide(counts, campaign, blind, uniform.POLICY, click_reward.REWARD)._replace(fault=fault)
