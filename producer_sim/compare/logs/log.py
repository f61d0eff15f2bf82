"""What the flags about old logs do to a file's rows, before they are counted."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from policies.counts.left_out.sifted import within
from producer_sim.compare.logs.dates import dates_ms
from producer_sim.compare.logs.leave_out import note_on_leaving_out
from producer_sim.compare.logs.probabilities import BLANK, hints_at_probabilities
from producer_sim.compare.logs.split import NO_FAULT, SplitCheck, check_split
from producer_sim.compare.reading.table import Table
from producer_sim.compare.reading.times.orders import DateOrder

EXPORTED_COLUMNS = ["ad", "ms", "shown", "clicks", "visitor", "micros", "orders"]
NEVER_DRAWN = "every probability is 1, so no ad was drawn at random. Leave out --probability-column."
NO_PROBABILITY = "this row has a click or a value, but no probability. Give it that of its impression."


class Asked(NamedTuple):
    leave_out: Sequence[str] = ()
    for_export: bool = False
    date_order: DateOrder | None = None


NOTHING_ASKED = Asked()


class Log:
    """`rows` are those to be counted. Where a flag needs them, they gain their dates as `ms`."""

    def __init__(self, table: Table, rows: pd.DataFrame, asked: Asked) -> None:
        self._table, self._asked, self._has_probabilities = table, asked, "probability" in rows
        if (self._has_probabilities or asked.for_export) and (dates := dates_ms(rows["time"])) is not None:
            rows["ms"] = dates
        self.rows, self._left_out = rows, rows[:0]
        if asked.leave_out:
            table.notes.append(note_on_leaving_out(asked.leave_out, rows["ad"].unique().tolist()))
            is_out = rows["ad"].isin(asked.leave_out)
            self.rows, self._left_out = rows[~is_out].copy(), rows[is_out]
            self.rows["ad"] = self.rows["ad"].cat.remove_unused_categories()
            if not self.rows["shown"].any():
                raise table.refusal("--leave-out leaves no impressions.")
        if not self._has_probabilities:
            table.notes += hints_at_probabilities(table)
        elif (self.rows["probability"][self.rows["shown"] > 0] == 1).all():
            raise table.refusal(NEVER_DRAWN)

    def checked(self, rows: pd.DataFrame, test_columns: list[int]) -> tuple[pd.DataFrame, SplitCheck]:
        """Takes the rows of one test. If they have probabilities, they gain a `weight`."""
        if not self._has_probabilities:
            return rows, NO_FAULT
        _require_probabilities(self._table, rows)
        left_out = self._left_out
        for at in test_columns:
            left_out = left_out[left_out[at] == rows[at].iloc[0]]
        split = check_split(rows, left_out)
        probabilities = rows["probability"].to_numpy()
        # An ad that was certain had no rival for that visitor.
        is_compared = (probabilities > BLANK) & (probabilities < 1)
        if split.void:
            is_compared &= ~within(split.void, rows["ms"].to_numpy())
        return rows.assign(weight=is_compared / np.where(is_compared, probabilities, 1)), split

    def to_export(self, rows: pd.DataFrame) -> pd.DataFrame | None:
        return rows[rows.columns.intersection(EXPORTED_COLUMNS)] if self._asked.for_export else None


def _require_probabilities(table: Table, rows: pd.DataFrame) -> None:
    has_result = (rows["clicks"] > 0) | (rows["micros"] != 0 if "micros" in rows else False)
    if len(lines := rows.index[has_result & (rows["probability"] == BLANK)]):
        raise table.error(lines[0], NO_PROBABILITY)
