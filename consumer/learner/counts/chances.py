"""The probabilities that a campaign's split is checked against."""

import numpy as np
from numpy.typing import NDArray

from consumer.learner.campaigns.catalog import Catalog
from consumer.learner.counts.restricted import OTHERS, RestrictedAds
from consumer.learner.tables.columns import Indices, Keys
from policies.counts.evidence import Floats


def chances_given_an_ad(
    logged: NDArray[np.float32], campaigns: Indices, masks: Keys | None, catalog: Catalog, restricted: RestrictedAds
) -> Floats:
    """Caps can leave a request without an ad, and so without an impression.

    Among the impressions, an ad is then commoner than its probability says. Where no eligible ad was free of limits,
    the probability is therefore taken as 1, which can never make an ad look too common.
    """
    chances = logged.astype(np.float64)
    for number in set(campaigns[catalog.index.has_caps[campaigns]].tolist()):
        campaign, at = catalog.by_number[number], np.flatnonzero((campaigns == number) & (logged > 0))
        free = {ad for ad in campaign.eligible if ad not in campaign.spec.limits}
        if free and masks is not None:
            bits = restricted.mask_of(number, free)
            unknown = masks[at] & OTHERS > 0
            at = at[unknown | (masks[at] & bits == bits)] if int(bits).bit_count() == len(free) else at[unknown]
        elif free:
            continue
        chances[at] = 1
    return chances
