"""The value of the conversions per impression, less refunds."""

from policies.counts.kinds import REVENUE
from policies.rewards.reward import Reward

REWARD = Reward(
    name="revenue",
    kind=REVENUE,
    events="orders",
    rate="revenue per impression",
    rate_heading="Revenue per 1,000",
    rate_column="revenue per 1,000",
    earns="earns {} more",
    unit="in revenue",
    too_little="too few orders, or too uneven ones,",
)
