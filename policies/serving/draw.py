"""Repeatable draws from weights."""

import struct

import xxhash

from policies.counts.evidence import Floats


def recommend(weights: Floats, seed: int, impressions: int, clicks: int) -> int:
    """Draws one ad. The same seed and counts give the same ad on any machine."""
    point = (xxhash.xxh3_64_intdigest(struct.pack("<qq", impressions, clicks), seed) >> 11) / 2**53
    edges = weights.cumsum()
    return int(edges.searchsorted(point * edges[-1], "right"))
