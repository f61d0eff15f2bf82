"""Which campaigns' splits can be tested for two leaders at once; see policies/inference/hazards/two_leaders.py."""

from consumer.learner.campaigns.catalog import Campaign


def has_one_leader(campaign: Campaign) -> bool:
    """Segments have a leader each. Caps, and a policy whose weights swing, switch between two all the time."""
    return campaign.policy.weights_last and not campaign.spec.context and not campaign.spec.limits
