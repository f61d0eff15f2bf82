"""Refuses files or sheets that repeat each other's rows, as two downloads with overlapping dates do."""

import numpy as np
import pandas as pd

from adbandit._errors import AdbanditError
from producer_sim.compare.reading.table import Table
from producer_sim.compare.reading.values import each, meaning_of, number

NAME_ADS = ("ad", "ad_id", "group")
LEAST_IMPRESSIONS, LEAST_TOTALS = 100, 2  # Smaller totals, and a single one, can be the same by chance.
LEAST_RUN, LEAST_DISTINCT = 20, 0.9  # So can the rows of logs, unless nearly all differ and many in a row agree.


class Overlaps:
    def __init__(self, stack: Table) -> None:
        roles = [meaning_of(name).kind for name in stack.names[:-1]]
        self._stack, self._totals = stack, [at for at, role in enumerate(roles) if role == "impressions"]
        # If each source is an ad, equal rows mean nothing. With ids, a repeated view is counted once anyway.
        self._applies = any(role in NAME_ADS for role in roles) and "impression_id" not in roles
        self._earlier = np.zeros(0, np.uint64)
        self._hashes: list[pd.Series[int]] = []

    def add(self, piece: pd.DataFrame) -> None:
        """Takes rows of the present source, without its name."""
        if self._applies:
            if self._totals:
                piece = piece[each(piece[self._totals[0]], number) >= LEAST_IMPRESSIONS]
            self._hashes.append(pd.util.hash_pandas_object(piece, index=False))

    def end_source(self) -> None:
        if not self._hashes:
            return
        hashes, self._hashes = pd.concat(self._hashes), []
        repeats = hashes.isin(self._earlier)
        if self._totals:
            is_no_chance = repeats.sum() >= LEAST_TOTALS
        else:
            has_a_run = repeats.rolling(LEAST_RUN).sum().max() == LEAST_RUN
            is_no_chance = has_a_run and hashes.nunique() >= LEAST_DISTINCT * len(hashes)
        if is_no_chance:
            raise AdbanditError(
                f"Line {self._stack.place(hashes.index[repeats][0])} and {repeats.sum() - 1:,} more are in an earlier "
                "file or sheet too, and would count twice. Take them out of one."
            )
        self._earlier = np.append(self._earlier, hashes.to_numpy(np.uint64))
