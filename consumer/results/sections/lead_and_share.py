"""Why the ad that leads is not the one that gets the most traffic, where that is so."""

from consumer.results.report import CampaignReport
from consumer.results.result import Result
from consumer.results.sections.ads_table import HOLDS
from policies.bandits import uniform

NOTICEABLE = 0.005  # Shares that are closer than this look the same.


def why_share_differs(campaign: CampaignReport, result: Result) -> str:
    """Empty if they agree. `campaign` is as it stands now, whichever days the result is of."""
    finding, ads = result.answers.finding, campaign.ads
    weights = {ad: row.weight for ad, row in ads.items() if row.weight}
    if finding.ahead_now is None or not weights:
        return ""
    leader, favoured = finding.ahead_now, max(weights, key=weights.__getitem__)
    if weights[favoured] - weights.get(leader, 0) < NOTICEABLE:
        return ""
    share = "the largest default share" if result.answers.context else "the most traffic now"
    return f"{leader} leads, but {favoured} has {share}. {_reason(campaign, result, leader, favoured)}"


def _reason(campaign: CampaignReport, result: Result, leader: str, favoured: str) -> str:
    row = campaign.ads.get(leader)
    if row is None:
        return f"{leader} has been removed."
    if row.not_shown:
        return f"{leader} is not being shown: {HOLDS[row.not_shown]}."
    if row.limits and row.limits.max_weight is not None and (row.weight or 0) > row.limits.max_weight - NOTICEABLE:
        return f"{leader} is held to its max_weight of {100 * row.limits.max_weight:g}%."
    if result.is_range:
        return "The lead is that of the chosen days, and the share is today's."
    if campaign.end:
        return "The ad that is served after the end was chosen on the counts at that time."
    if favoured == campaign.control and (campaign.ads[favoured].weight or 0) - campaign.holdout <= (row.weight or 0):
        return "Its share includes the holdout."
    if campaign.policy is uniform.POLICY:
        return "The policy splits evenly, but for the campaign's limits."
    if campaign.policy.seeks_verdict:
        return "The policy gives traffic to the ads that it must learn more about to name a winner."
    if not campaign.policy.weights_last:
        return "The policy takes turns among the ads that could still be the best."
    own_estimate = "gives traffic to ads that it is unsure of"
    if campaign.policy.needs_history:
        own_estimate = f"weighs recent results more, and {own_estimate}"
    if any(feature.matters for feature in result.answers.context.values()):
        audience = "The lead is over the whole audience, whose segments differ."
        return f"{audience} The default share is only for visitors in no known segment. Its policy {own_estimate}."
    return f"The lead is over all the time in which they ran side by side. The policy {own_estimate}."
