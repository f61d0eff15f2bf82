"""Reads a column of money as people save it, into whole millionths."""

import re
import unicodedata
from decimal import Decimal

import numpy as np
import pandas as pd

from policies.counts.evidence import Counts
from policies.counts.orders import MICROS
from producer_sim.compare.reading.table import Table
from producer_sim.compare.reading.values import is_missing

LARGEST = 10**12
CURRENCY = r"[A-Z]{0,3}[$¢-¥\u20a0-\u20bf]|[A-Z]{3}|kr\.?|zł|Kč|Ft|Fr\.|Rs\.?|円|元"
AMOUNT = re.compile(
    rf"(?P<lead>[-+]?) ?(?P<before>{CURRENCY})? ?(?P<sign>[-+]?)"
    rf"(?P<digits>[0-9.,' ]*[0-9](?:[eE][-+]?[0-9]{{1,2}})?)(?:[.,]-)? ?(?P<after>{CURRENCY})?(?P<trail>-?)"
)
# By decimal mark. Thousands may be set off by the other mark, a space or an apostrophe, also in the Indian way.
FORMS = {
    mark: re.compile(
        rf"(\d*|[1-9]\d{{0,2}}([{other}' ])\d{{3}}(\2\d{{3}})*|[1-9]\d?({other}\d\d)+{other}\d{{3}})"
        rf"([{mark}]\d+)?([eE][-+]?\d+)?"
    )
    for mark, other in ((".", ","), (",", r"\."))
}
SIGNS = str.maketrans({"\u2212": "-", "\u2013": "-", "\u2019": "'"})
CODES = {"€": "EUR", "£": "GBP", "US$": "USD", "₹": "INR"}


def readings(cell: str) -> tuple[dict[str, Decimal], str]:
    """The amount under each decimal mark that fits the cell, and the currency that it names."""
    text = unicodedata.normalize("NFKC", cell).translate(SIGNS)
    bracketed = text.startswith("(") and text.endswith(")")
    if len(text) > 64 or not (match := AMOUNT.fullmatch(text[1:-1].strip() if bracketed else text)):
        return {}, ""
    if len(signs := match["lead"] + match["sign"] + match["trail"] + "-" * bracketed) > 1:
        return {}, ""
    digits, currency = match["digits"].strip(), match["before"] or match["after"] or ""
    amounts = {
        mark: Decimal(signs + re.sub(rf"[^-+\deE{mark}]", "", digits).replace(",", "."))
        for mark, form in FORMS.items()
        if form.fullmatch(digits)
    }
    return amounts, CODES.get(currency, currency)


class Amounts:
    """One column, piece by piece. It has one decimal mark, so `59,90` settles what `1.234` means beside it."""

    def __init__(self, table: Table, at: int) -> None:
        self._table, self._at = table, at
        self._mark: tuple[str, str] | None = None  # With the cell that showed it.
        self._doubt: tuple[int, str] | None = None  # The first line and cell that either mark would fit.
        self._pieces: list[tuple[Counts, dict[str, Counts]]] = []
        self.currencies: set[str] = set()

    def add(self, piece: pd.DataFrame) -> None:
        codes, cells = piece[self._at].factorize()
        micros = {mark: np.zeros(len(cells), np.int64) for mark in FORMS}
        lines = piece.index[np.unique(codes, return_index=True)[1]]
        for place, (line, cell) in enumerate(zip(lines.tolist(), cells.tolist(), strict=True)):
            for mark, amount in self._read(line, str(cell)).items():
                micros[mark][place] = round(amount * MICROS)
        self._pieces.append((codes.astype(np.int32), micros))

    def micros(self) -> Counts:
        if self._doubt and not self._mark:
            line, cell = self._doubt
            raise self._table.error(line, f"{cell!r} could be a decimal or thousands. Save amounts with two decimals.")
        mark = self._mark[0] if self._mark else "."
        return np.concatenate([micros[mark][codes] for codes, micros in self._pieces])

    def _read(self, line: int, cell: str) -> dict[str, Decimal]:
        amounts, currency = readings(cell)
        if not amounts and is_missing(re.sub(rf"^({CURRENCY}) *(?=-$)|(?<=^-) *({CURRENCY})$", "", cell)):
            return {}
        name = self._table.names[self._at]
        if not amounts or min(map(abs, amounts.values())) > LARGEST:
            raise self._table.error(line, f"{name!r} has {cell[:40]!r}, where a number up to 10^12 belongs.")
        self.currencies |= {currency} - {""}
        if len(amounts) == 1:
            self._mark = self._mark or (next(iter(amounts)), cell)
            if self._mark[0] not in amounts:
                problem = f"{name!r} has both {self._mark[1]!r} and {cell!r}. Save it with one decimal mark."
                raise self._table.error(line, problem)
        elif len(set(amounts.values())) > 1:
            self._doubt = self._doubt or (line, cell)
        return amounts
