"""Serving with nothing left to learn."""

from collections.abc import Sequence

import numpy as np

from policies.bandits.policy import Advice, Beliefs


def in_order(ads: Sequence[str], ranking: Sequence[str]) -> Advice:
    """Every visitor gets the first that may be shown. Ads that the ranking lacks come last."""
    places = {ad: place for place, ad in enumerate(ranking)}
    ranks = np.array([places.get(ad, len(places)) for ad in ads]).argsort(kind="stable").argsort()
    return Advice((ranks == 0).astype(np.float64), Beliefs.from_ranks(ranks))
