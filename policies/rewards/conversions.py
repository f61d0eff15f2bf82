"""Conversions per impression, whatever they are worth."""

from policies.counts.kinds import CONVERSIONS
from policies.rewards.reward import Reward

REWARD = Reward(
    name="conversions",
    kind=CONVERSIONS,
    events="conversions",
    rate="conversion rate",
    rate_heading="Conversion rate",
    rate_column="conversion rate",
    earns="gets {} more conversions",
    unit="conversions",
    too_little="too few conversions",
)
