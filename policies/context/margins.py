"""A campaign's counts as complete tables, one for each feature and each pair."""

from typing import NamedTuple

import numpy as np

from policies.counts.evidence import Floats, Segmented, Term
from policies.counts.kinds import IMPRESSIONS
from policies.counts.parts.segments import PAIRED_VALUES
from policies.counts.tables import grown
from policies.inference.sums import column_sums


class Margins(NamedTuple):
    """Each array has the tries and the wins, such as impressions and clicks, then an axis of epochs, and ads last."""

    totals: Floats
    tables: dict[Term, Floats]  # With an axis of codes for each feature, from 0.

    @classmethod
    def of(cls, segments: Segmented, tries: Floats, wins: Floats, tried: int = IMPRESSIONS) -> "Margins":
        """Takes the totals by period and ad, and the kind of count that the tries are."""
        won, unit = segments.wins
        totals = segments.in_epoch @ np.array([tries, wins])
        epochs = totals.shape[1]
        all_ads = int(segments.ads.max()) + 1
        tables: dict[Term, Floats] = {}
        for term, stored in sorted(segments.tables.items(), key=lambda item: len(item[0])):
            stored = grown(stored, (0, max(tried, won) + 1, *[0] * len(term), all_ads))
            if len(term) == 1:
                sizes = [stored.shape[2] + 1]
            else:
                sizes = [paired_size(tables[place,].shape[2]) for place in term]
            table = tables[term] = np.zeros((2, epochs, *sizes, len(segments.ads)))
            known = table[:, :, 1:] if len(term) == 1 else table[:, :, 1 : stored.shape[2] + 1, 1 : stored.shape[3] + 1]
            known[0], known[1] = (stored[:, kind].take(segments.ads, axis=-1) for kind in (tried, won))
            table[1] /= unit

            # Code 0 has what the other codes leave over.
            if len(term) == 1:
                table[:, :, 0] = totals - column_sums(table)
            else:
                first, second = (as_in_pairs(tables[place,]) for place in term)
                table[:, :, 1:, 0] = (first - column_sums(table))[:, :, 1:]
                table[:, :, 0] = second - column_sums(swapped(table))
            np.maximum(table, 0, out=table)
        return cls(np.maximum(totals, 0), tables)

    @property
    def singles(self) -> list[Term]:
        return [term for term in self.tables if len(term) == 1]

    @property
    def pairs(self) -> list[Term]:
        return [term for term in self.tables if len(term) == 2]

    def tries(self, term: Term) -> Floats:
        """By epoch, segment and ad."""
        return self.tables[term][0]

    def divided(self, by: float) -> "Margins":
        if by == 1:
            return self
        return Margins(self.totals / by, {term: table / by for term, table in self.tables.items()})


def paired_size(codes: int) -> int:
    return min(codes, PAIRED_VALUES + 1)


def as_in_pairs(table: Floats) -> Floats:
    """One feature's table, with the codes that pairs do not cover added to code 0."""
    if table.shape[-2] <= PAIRED_VALUES + 1:
        return table
    short = table[..., : PAIRED_VALUES + 1, :].copy()
    short[..., 0, :] += column_sums(table[..., PAIRED_VALUES + 1 :, :])
    return short


def swapped(table: Floats) -> Floats:
    """A pair's table, with the second feature's codes before the first's."""
    return table.swapaxes(-3, -2)
