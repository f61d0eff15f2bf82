"""A campaign's counts as complete tables, one for each feature and each pair."""

from typing import NamedTuple

import numpy as np

from policies.counts.evidence import Floats, Segmented, Term
from policies.counts.kinds import IMPRESSIONS
from policies.counts.parts.segments import PAIRED_VALUES
from policies.counts.tables import grown


class Margins(NamedTuple):
    """Each array has the tries and the wins, such as impressions and clicks, then an axis of epochs, and ads last."""

    totals: Floats
    tables: dict[Term, Floats]  # With an axis of codes for each feature, from 0.

    @classmethod
    def of(cls, segments: Segmented, tries: Floats, wins: Floats, tried: int = IMPRESSIONS) -> "Margins":
        """Takes the totals by period and ad, and the kind of count that the tries are."""
        kinds, units = (tried, segments.wins[0]), np.array([1, segments.wins[1]])
        epochs = len(next(iter(segments.tables.values())))
        totals = (segments.epochs == np.arange(epochs)[:, None]) @ np.array([tries, wins])
        tables: dict[Term, Floats] = {}
        for term, stored in sorted(segments.tables.items(), key=lambda item: len(item[0])):
            stored = grown(stored, (0, max(kinds) + 1, *[0] * len(term), int(segments.ads.max()) + 1))
            known = stored.swapaxes(0, 1)[list(kinds)].take(segments.ads, axis=-1)
            known = (known.T / units).T
            sizes = [known.shape[2] + 1] if len(term) == 1 else [paired_size(tables[place,].shape[2]) for place in term]
            table = tables[term] = np.zeros((2, epochs, *sizes, len(segments.ads)))
            if len(term) == 1:
                table[:, :, 1:] = known
                table[:, :, 0] = totals - table.sum(axis=2)
            else:
                table[:, :, 1 : known.shape[2] + 1, 1 : known.shape[3] + 1] = known
                first, second = (as_in_pairs(tables[place,]) for place in term)
                table[:, :, 1:, 0] = (first - table.sum(axis=3))[:, :, 1:]
                table[:, :, 0] = second - table.sum(axis=2)
            np.maximum(table, 0, out=table)
        return cls(np.maximum(totals, 0), tables)

    def divided(self, by: float | Floats) -> "Margins":
        return Margins(self.totals / by, {term: table / by for term, table in self.tables.items()})


def paired_size(codes: int) -> int:
    return min(codes, PAIRED_VALUES + 1)


def as_in_pairs(table: Floats) -> Floats:
    """One feature's table, with the codes that pairs do not cover added to code 0."""
    if table.shape[-2] <= PAIRED_VALUES + 1:
        return table
    short = table[..., : PAIRED_VALUES + 1, :].copy()
    short[..., 0, :] += table[..., PAIRED_VALUES + 1 :, :].sum(axis=-2)
    return short
