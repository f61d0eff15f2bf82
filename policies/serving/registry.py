"""The policies that a campaign may name."""

from policies.bandits import thompson, ucb, uniform
from policies.bandits.policy import Policy
from policies.serving import modelled

_ALL = [
    modelled.ADAPTIVE,
    modelled.PROVE,
    thompson.POLICY,
    ucb.POLICY,
    uniform.POLICY,
]
POLICIES: dict[str, Policy] = {policy.name: policy for policy in _ALL}
DEFAULT_POLICY = modelled.ADAPTIVE.name
# What the simulator plays unless told otherwise.
EARNERS = [policy.name for policy in _ALL if not policy.seeks_verdict]
