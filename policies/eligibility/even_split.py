"""What an even split among the eligible ads would have given each ad."""

import numpy as np

from policies.counts.evidence import TINY, Floats, Overlap
from policies.counts.kinds import IMPRESSIONS


def even_split(plain: Floats, overlap: Overlap | None) -> Floats:
    """By period and ad, its share of the exposure. Takes the shares that they would have if all were eligible.

    Each visitor gives one part to every ad, less the parts of those that are missing. A part is one over the length of
    the list, which is taken as its mean among the lists that lack the ad.
    """
    if overlap is None:
        return plain
    taking_part = plain / np.maximum(plain.max(axis=1, keepdims=True), TINY)
    ads = np.maximum(taking_part.sum(axis=1, keepdims=True), 1)
    cells, together = np.ix_(overlap.periods, overlap.ads), overlap.together
    took_part = np.zeros(overlap.missing.shape)
    took_part[cells] = taking_part
    counts, is_alone = together.counts[:, IMPRESSIONS], together.firsts == together.seconds
    lists, lacking = np.zeros_like(took_part), np.zeros_like(took_part)
    lists[together.periods[is_alone], together.firsts[is_alone]] = counts[is_alone]
    np.add.at(lacking, (together.periods, together.firsts), counts * took_part[together.periods, together.seconds])
    others = counts * ~is_alone * took_part[together.periods, together.firsts]
    np.add.at(lacking, (together.periods, together.seconds), others)
    lengths = np.maximum(ads - (lacking / (lists + TINY))[cells], 1)
    lost = taking_part * overlap.missing[cells] / lengths
    shares = taking_part * np.maximum((1 + lost.sum(axis=1, keepdims=True)) / ads - lost, 0)
    return shares / (shares.sum(axis=1, keepdims=True) + TINY)
