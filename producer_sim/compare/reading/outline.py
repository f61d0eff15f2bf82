"""Merged cells and pivot tables give an outer label once, beside or above the first of its inner labels."""

import pandas as pd

from producer_sim.compare.reading.roles import Roles
from producer_sim.compare.reading.table import Table
from producer_sim.compare.reading.totals import without_totals
from producer_sim.compare.reading.values import each, is_total

LEAST_EMPTY = 0.4  # The share of empty cells that shows a column to be merged, even if its labels come again.


class Outline:
    """`labels` are the columns of the ad, the time, the test and the like, and `segments` those named as segments."""

    def __init__(self, table: Table, roles: Roles, labels: set[int], segments: list[int]) -> None:
        first_figure = min(roles["impressions"] + roles["clicks"], default=0)
        before_the_ad = [at for at in roles["maybe"] if at < min(roles["ad"][0], first_figure)]
        columns = {*labels, *segments, *before_the_ad}
        columns -= {*roles["ad"][1:], *roles["time"][1:]}  # An id beside a name, or a time beside a date.
        if any(map(roles.is_headline, roles["ad"][1:])):  # An ad that has headlines needs no name.
            columns.discard(roles["ad"][0])
        if table.sources:
            columns.discard(len(table.names) - 1)
        self._table, self._roles, self._labels, self._is_first = table, roles, labels, True
        self._columns = sorted(columns) if roles["impressions"] else []
        self._above: dict[int, str] = {}  # The last label of each merged column. The first piece shows which they are.

    def details(self, piece: pd.DataFrame) -> pd.DataFrame:
        """The rows with all their labels, without headings and the rows that are labelled as totals."""
        kept = self._without_totals(piece)
        if self._is_first:
            self._is_first = False
            for at in self._columns[:-1]:
                if self._is_merged(piece, kept, at):
                    self._above[at] = ""
                    self._table.warn(f"Took each empty {self._table.label(at)!r} to be the one above it.")
        if not self._above or piece.empty:
            return kept
        for at in self._above:
            carried = self._carried(piece, at).fillna(self._above[at])  # A row of totals may hold its group's label.
            self._above[at] = carried.iloc[-1]
            kept[at] = kept[at].mask((kept[at] == "") & self._has_inner_label(kept, at), carried.loc[kept.index])
        return self._without_totals(self._without_headings(kept))  # The label `Total` may be merged too.

    def _without_totals(self, piece: pd.DataFrame) -> pd.DataFrame:
        return without_totals(self._table, piece, self._roles, {0, *self._labels})

    def _without_headings(self, piece: pd.DataFrame) -> pd.DataFrame:
        """A heading has outer labels and nothing else."""
        roles = self._roles
        is_heading = (piece[[self._columns[-1], *roles["impressions"], *roles["clicks"], *roles["value"]]] == "").all(
            axis=1
        )
        self._table.skip("the headings", piece.index[is_heading])
        return piece[~is_heading]

    def _has_inner_label(self, piece: pd.DataFrame, at: int) -> "pd.Series[bool]":
        """A subtotal has none."""
        return (piece[[inner for inner in self._columns if inner > at]] != "").any(axis=1)

    def _carried(self, piece: pd.DataFrame, at: int) -> "pd.Series[str]":
        """The last label at or above each row. A `Total` that stands alone heads no group."""
        is_bare_total = ~self._has_inner_label(piece, at) & each(piece[at], is_total, bool)
        return piece[at].mask((piece[at] == "") | is_bare_total).ffill()

    def _is_merged(self, piece: pd.DataFrame, kept: pd.DataFrame, at: int) -> bool:
        """Subtotals have no say, since they name their group once more or not at all."""
        rows = kept[self._has_inner_label(kept, at)]
        is_empty = rows[at] == ""
        if not is_empty.any() or pd.isna(self._carried(piece, at).loc[rows.index[0]]):
            return False
        # A label may come again under another outer one.
        paths = pd.DataFrame({outer: self._carried(piece, outer) for outer in self._columns if outer <= at})
        paths = paths.fillna("").loc[rows.index]
        if (~is_empty & ~is_empty.shift(fill_value=True) & (paths == paths.shift()).all(axis=1)).any():
            return False
        is_given_once = at not in self._roles["ad"] and not paths[~is_empty].duplicated().any()
        return is_given_once or bool(is_empty.mean() >= LEAST_EMPTY)
