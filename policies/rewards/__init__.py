"""What a campaign can optimise and be judged by. reward.py says how to write one."""

from policies.rewards import clicks, conversions, revenue
from policies.rewards.reward import Reward

_ALL = [
    clicks.REWARD,
    conversions.REWARD,
    revenue.REWARD,
]
REWARDS: dict[str, Reward] = {reward.name: reward for reward in _ALL}
DEFAULT_REWARD = clicks.REWARD
