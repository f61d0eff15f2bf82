"""How names become the 64-bit numbers in the journal. Part of the stored format.

A target names what a row is about: a campaign for a click, an ad of a campaign for an impression. Its low
16 bits depend on the campaign alone and choose the shard.
"""

from xxhash import xxh3_64_intdigest

ROUTE_MASK = 0xFFFF


def campaign_target(campaign: str) -> int:
    return xxh3_64_intdigest(campaign.encode())


def ad_target(campaign: str, ad: str) -> int:
    seed = campaign_target(campaign)
    return xxh3_64_intdigest(ad.encode(), seed) & ~ROUTE_MASK | seed & ROUTE_MASK


def shard_of(campaign: str, shards: int) -> int:
    return (campaign_target(campaign) & ROUTE_MASK) % shards


# impression_key(id as UTF-8, campaign_target(campaign)) identifies an impression.
impression_key = xxh3_64_intdigest
