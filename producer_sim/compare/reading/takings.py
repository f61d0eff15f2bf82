"""Reads each row's revenue and orders."""

import numpy as np
import pandas as pd

from consumer.config.files import some_of
from policies.counts.evidence import Flags, Floats
from policies.counts.orders import MICROS
from producer_sim.compare.reading.amounts import CODES, Amounts
from producer_sim.compare.reading.roles import FLAGS, NONE, Roles
from producer_sim.compare.reading.table import Table
from producer_sim.compare.reading.values import DATE, WORDS, count, each, is_missing, is_unknown, plain


class Till:
    """Takes the pieces of a file that has a value column."""

    def __init__(self, table: Table, roles: Roles, has_events: bool) -> None:
        self._table, self._roles, self._has_events = table, roles, has_events
        self._values, self._orders = Amounts(table, roles["value"][0]), roles["conversions"]
        # Platforms share a conversion out between clicks, so totals may hold fractions.
        self._fractions = Amounts(table, self._orders[0]) if self._orders and self._has_fractions() else None
        self._refunds: list[Flags] = []
        self._counts: list[Floats] = []
        self._currencies: dict[int, set[str]] = {at: set() for at in roles["currency"]}

    def add(self, piece: pd.DataFrame) -> None:
        [at], refunds = self._roles["value"], np.zeros(len(piece), bool)
        if self._has_events:  # An event such as `add_to_cart` has a value too, but it was not paid.
            words = pd.Index(each(piece[self._roles["clicks"][0]], plain, object))
            refunds = words.isin(WORDS["refund"])
            others = ~refunds & ~words.isin(WORDS["order"] | WORDS["view"] | WORDS["click"])
            self._table.skip("events other than views, clicks, purchases and refunds", piece.index[others])
            self._check_gaps(piece[at][words.isin(WORDS["order"])])
            piece = piece.copy()
            piece.loc[others, at] = ""
        self._values.add(piece)
        self._refunds.append(refunds)
        blank = each(piece[at], is_missing, bool)
        for column in self._roles["currency"]:
            named = {cell for cell in piece[column][~blank].unique() if not is_missing(cell)}
            self._currencies[column] |= {CODES.get(cell, cell.upper()) for cell in named}
        if self._roles["impressions"]:
            unknown = piece.index[each(piece[at], is_unknown, bool)]
            self._table.note("Took the unknown value for 0", unknown, matters=True)
        if self._fractions:
            self._fractions.add(piece)
        elif self._orders:
            self._counts.append(counts := each(piece[self._orders[0]], self._count))
            if len(bad := piece[self._orders[0]][np.isnan(counts)]):
                problem = f"{self._table.names[self._orders[0]]!r} has {bad.iloc[0][:40]!r}, where a count belongs."
                raise self._table.error(bad.index[0], f"{problem} To do without it, add --conversions-column none.")
            self._check_gaps(piece[at][(counts > 0) & (not self._has_events)])

    def _check_gaps(self, values: "pd.Series[str]") -> None:
        """These are the values of conversions."""
        unknown = values[each(values, is_unknown, bool)]
        if len(unknown):
            problem = f"{self._table.names[self._roles['value'][0]]!r} has {unknown.iloc[0]!r} beside a conversion."
            raise self._table.error(unknown.index[0], f"{problem} Put in the amount, or delete the row.")
        gaps = values.index[each(values, is_missing, bool)]
        self._table.note("Took the empty value of a conversion for 0", gaps, matters=True)

    def put_into(self, rows: pd.DataFrame) -> None:
        """Adds `micros`, and `orders` unless the file has totals and does not count them."""
        if len(self._values.currencies) > 1:
            raise self._table.refusal(
                f"the values are in {some_of(sorted(self._values.currencies))}. Convert them to one."
            )
        for at, currencies in self._currencies.items():
            if len(currencies) > 1:
                raise self._table.refusal(
                    f"by {self._table.names[at]!r}, the values are in {some_of(sorted(currencies))}. Convert them to "
                    f"one. If they are in one already, add {FLAGS['currency']} {NONE}."
                )
        self._table.currencies = self._values.currencies.union(*self._currencies.values())
        micros = self._values.micros()
        rows["micros"] = np.where(np.concatenate(self._refunds), -np.abs(micros), micros)
        if self._fractions:
            rows["orders"] = np.maximum(self._fractions.micros(), 0) / MICROS
        elif self._orders:
            rows["orders"] = np.concatenate(self._counts)
        elif not self._roles["impressions"]:
            rows["orders"] = (rows["micros"] > 0).astype(np.int8)

    def _has_fractions(self) -> bool:
        cells = self._table.distinct(self._orders[0])
        return bool(self._roles["impressions"]) and any(np.isnan(count(cell)) for cell in cells)

    def _count(self, cell: str) -> float:
        return 1 if not self._roles["impressions"] and DATE.fullmatch(cell) else count(cell)
