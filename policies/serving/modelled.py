"""`adaptive` and `prove` as campaigns get them: with the models of segments and of sales."""

from policies import funnel
from policies.bandits import adaptive, prove
from policies.bandits.policy import Advice, Policy
from policies.context.advice import advise
from policies.context.audience import Audience
from policies.context.eligible import among_eligible
from policies.counts.evidence import Timeline
from policies.counts.kinds import CLICKS, CONVERSIONS, REVENUE
from policies.inference.as_clicks import as_clicks
from policies.inference.hazards.silences import Silences
from policies.inference.hazards.wear import wear_misleads
from policies.rewards.reward import Reward


def _earning(timeline: Timeline, reward: Reward) -> Advice:
    return funnel.advise(timeline, reward) if reward.needs_conversions else advise(timeline)


def _proving(timeline: Timeline, reward: Reward) -> Advice:
    """The share of an ad that may not be shown goes to earning."""
    earning = _earning(timeline, reward)
    rewarded = as_clicks(timeline, reward).timeline
    audience = Audience.of(rewarded)
    fair = audience.timeline if audience else among_eligible(rewarded)
    weights = prove.proving(fair, earning.weights, wear_misleads(timeline), Silences.of(timeline))
    return Advice(weights, earning.beliefs)


ADAPTIVE = Policy(
    "adaptive",
    adaptive.weights,
    (CLICKS, CONVERSIONS, REVENUE),
    needs_history=True,
    advise=_earning,
    takes_context=True,
)
PROVE = Policy(
    "prove", prove.weights, (CLICKS, CONVERSIONS, REVENUE), needs_history=True, advise=_proving, seeks_verdict=True
)
