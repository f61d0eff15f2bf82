"""What a campaign's state says: what to show, and what that has gained."""

from typing import NamedTuple

import numpy as np

from consumer.book import Book, Campaign
from policies import POLICIES
from policies.draw import recommend
from policies.evidence import Counts, Floats

DECIMALS = 6  # Also keeps the draw from depending on the last bits of a machine's arithmetic.


class Decision(NamedTuple):
    ad: str | None
    weights: dict[str, float]
    policy: str
    impressions: int
    clicks: int


def decide(book: Book, campaign: Campaign) -> Decision:
    impressions, clicks = (sum(counts.tolist()) for counts in book.counts(campaign, campaign.slots))
    ads, policy = campaign.eligible, campaign.spec.policy
    if not ads:
        return Decision(None, {}, policy, impressions, clicks)
    weights = with_floors(POLICIES[policy](book.evidence(campaign, ads)), np.array(campaign.spec.floors(ads), float))
    ad = ads[recommend(weights, campaign.seed, impressions, clicks)]
    return Decision(ad, dict(zip(ads, weights.tolist(), strict=True)), policy, impressions, clicks)


def with_floors(weights: Floats, floors: Floats) -> Floats:
    """Ads below their floor get exactly that. The others share what is left, in their own proportions."""
    held = np.zeros(len(weights), np.bool_)
    while (short := ~held & (weights < floors)).any():
        held |= short
        free = weights[~held].sum()
        weights = np.where(held, floors, weights * ((1 - floors[held].sum()) / free if free else 0))
    weights = np.where(held, floors, np.maximum(weights.round(DECIMALS), floors))
    roomiest = (weights - floors).argmax()
    weights[roomiest] = max(floors[roomiest], round(float(weights[roomiest] + 1 - weights.sum()), 12))
    return weights


def estimated_rates(impressions: Counts, clicks: Counts) -> Floats:
    """Each ad starts from one click's worth of the campaign's rate. Bandits drop unlucky ads, so raw rates run low."""
    overall = clicks.sum() / max(impressions.sum(), 1)
    return (clicks + 1) / (impressions + 1 / overall) if overall else np.zeros(len(clicks))


def clicks_gained(impressions: Counts, clicks: Counts) -> float:
    """Over an even split of the same impressions between the ads that have been shown."""
    shown = impressions > 0
    if not shown.any():
        return 0
    rates = estimated_rates(impressions, clicks)
    return float(impressions @ rates - impressions.sum() * rates[shown].mean())
