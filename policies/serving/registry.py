"""The policies that a campaign may name."""

from policies.bandits import adaptive, prove, thompson, ucb, uniform
from policies.counts.evidence import Policy

POLICIES: dict[str, Policy] = {
    "adaptive": adaptive.weights,
    "prove": prove.weights,
    "thompson": thompson.weights,
    "ucb": ucb.weights,
    "uniform": uniform.weights,
}
DEFAULT_POLICY = "adaptive"
EARNERS = [name for name in POLICIES if name != "prove"]  # What the simulator plays unless told otherwise.
WITH_HISTORY = ("adaptive", "prove")  # The others look only at totals.
