"""What a campaign's state says to show."""

from typing import NamedTuple

import numpy as np

from consumer.book import Book, Campaign
from policies import POLICIES
from policies.draw import recommend

DECIMALS = 6  # Also keeps the draw from depending on the last bits of a machine's arithmetic.


class Decision(NamedTuple):
    ad: str | None
    weights: dict[str, float]
    policy: str
    impressions: int
    clicks: int


def decide(book: Book, campaign: Campaign) -> Decision:
    impressions, clicks = (int(counts.sum()) for counts in book.counts(campaign, campaign.slots))
    ads, policy = campaign.spec.ads, campaign.spec.policy
    if not ads:
        return Decision(None, {}, policy, impressions, clicks)
    weights = POLICIES[policy](book.evidence(campaign, ads)).round(DECIMALS)
    weights[np.argmax(weights)] += 1 - weights.sum()
    ad = ads[recommend(weights, campaign.seed, impressions, clicks)]
    return Decision(ad, dict(zip(ads, weights.round(12).tolist(), strict=True)), policy, impressions, clicks)
