"""Clicks per impression."""

from policies.counts.kinds import CLICKS
from policies.rewards.reward import Reward

REWARD = Reward(
    name="clicks",
    kind=CLICKS,
    events="clicks",
    rate="click rate",
    rate_heading="Click rate",
    rate_column="rate",
    earns="gets {} more clicks",
    unit="clicks",
    too_little="too few clicks",
)
