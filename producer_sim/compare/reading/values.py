"""What a header or a cell means."""

import re
import tomllib
import unicodedata
import warnings
from collections.abc import Callable
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.tseries.api import guess_datetime_format

AFFIXES = re.compile(r"^(total|(number|num|no|sum|count)?(of)?)|(total|count|sum)$")
NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE | re.ASCII)
GROUPED = re.compile(r"([1-9]\d{0,2}([,.' \u2019])\d{3}(\2\d{3})*|[1-9]\d?(,\d\d)+,\d{3})(?P<zeros>[.,]00?)?")
MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DATE = re.compile(
    rf"(\w+,? )?(\d{{1,4}}([-./])\d\d?\3\d{{1,4}}|\d{{4}}-\d\d|(\d\d?[ -])?{MONTH}[ -]\d+)([ ,T].*)?"
    r"|20\d\d[01]\d[0-3]\d|1[2-9]\d{8}(\d{3}){0,3}(\.\d+)?",  # 20260301, or a Unix time.
    re.IGNORECASE,
)
CLOCK = re.compile(r"\d\d?:\d\d\b.*")
TYPESET = str.maketrans("\u2013\u2014\u2018\u2019", "--''")  # As a word processor replaces them.


class Meaning(NamedTuple):
    """A header's place in the table of spellings."""

    kind: str  # Empty for an unknown header.
    rank: int  # Within its kind, a lower one is likelier.


UNKNOWN_HEADER = Meaning("", 0)


def plain(text: str) -> str:
    """Without its spelling: `Ad_ID` and `ad id` are both `adid`."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKD", text.casefold()))


_SPELLINGS = tomllib.loads(files(__package__).joinpath("spellings.toml").read_text("utf-8"))
WORDS = {meaning: set(map(plain, words.split(","))) for meaning, words in _SPELLINGS["cells"].items()}
SALES = {plain(word): meaning for meaning, words in _SPELLINGS["sales"].items() for word in words.split(",")}
TOTAL_WORDS = "(?i)" + "|".join(map(str.strip, _SPELLINGS["cells"]["total"].split(",")))
HEADERS = {
    plain(spelling): Meaning(kind, rank)
    for kind, entries in _SPELLINGS["columns"].items()
    for rank, entry in enumerate(entries)
    for spelling in entry.split(",")
}


def meaning_of(header: str) -> Meaning:
    """Impressions and clicks are also known with an affix, as in `Total clicks`."""
    name = plain(re.sub(r"^(metrics|segments)\.", "", header, flags=re.IGNORECASE))
    counted = HEADERS.get(AFFIXES.sub("", name), UNKNOWN_HEADER)
    return HEADERS.get(name) or (counted if counted.kind in ("impressions", "clicks") else UNKNOWN_HEADER)


def sales_meaning_of(header: str) -> str:
    """`value`, `conversions` or nothing. A unit in brackets, as in `Revenue (USD)`, does not matter."""
    return SALES.get(plain(re.sub(r"^metrics\.|\(.*\)$", "", header, flags=re.IGNORECASE)), "")


def each(column: "pd.Series[Any]", read: Callable[[str], Any], dtype: type = float) -> NDArray[Any]:
    """Reads every cell of a column, at the cost of its distinct values."""
    codes, distinct = column.factorize()
    return np.array([read(str(cell)) for cell in distinct.tolist()], dtype)[codes]


def tidy(name: str) -> str:
    return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", unicodedata.normalize("NFC", name)).split())


def folded(name: str) -> str:
    """The same for names that differ only in how they were typed."""
    return tidy(unicodedata.normalize("NFKC", name).translate(TYPESET)).casefold().removesuffix(".")


def is_blank(cell: str) -> bool:
    return not cell.strip("-\u2013\u2014")


def is_missing(cell: str) -> bool:
    """A spreadsheet's `#N/A` is an error, and not missing."""
    return is_blank(cell) or is_unknown(cell) or (plain(cell) in WORDS["nothing"] and not cell.startswith("#"))


def is_unknown(cell: str) -> bool:
    return plain(cell) in WORDS["unknown"] and not cell.startswith("#")


def is_total(cell: str) -> bool:
    """`Total`, `Total: Account`, `Total - all ads` and `Total of 3 results` are. `Total Wine` is not."""
    return plain(re.split(r":| [-\u2013(]| of \d", cell)[0]) in WORDS["total"]


def may_be_a_name(cell: str) -> bool:
    """`Total - Body Workout` begins as a total does, but does not end by saying of what, as `Total - all ads` does."""
    words = re.findall(r"[^\W\d_]+", cell)
    if plain(cell) in WORDS["total"] or not is_total(cell):
        return False
    return plain(words[-1]) not in WORDS["total"] | WORDS["all"] | WORDS["scope"]


def number(cell: str) -> float:
    """A number, a percentage or a truth value, or else NaN. A comma is the decimal mark."""
    if NUMBER.fullmatch(text := cell.removesuffix("%").rstrip()):
        return float(text.replace(",", ".")) / (100 if cell.endswith("%") else 1)
    return 1 if plain(cell) in WORDS["yes"] else 0 if plain(cell) in WORDS["no"] else np.nan


def count(cell: str, grouped: bool = True) -> float:
    """Counts are whole, so the mark in 1,234 or 1.234 can only set off thousands. A blank is zero."""
    if grouped and (match := GROUPED.fullmatch(tidy(cell))):
        return float(re.sub(r"\D", "", match[1]))
    value = 0 if is_missing(cell) else number(cell)
    return value if value >= 0 and value % 1 == 0 and "%" not in cell else np.nan


def moments(texts: "pd.Index[str]") -> NDArray[Any] | None:
    """Numbers that put these times in order, or None if they cannot all be read. `TimeColumn` has rewritten them."""
    if not np.isnan(numbers := np.array([number(text) for text in texts.tolist()])).any():
        return numbers
    with warnings.catch_warnings(action="ignore"):
        for form in filter(None, ("ISO8601", guess_datetime_format(texts[0]), "mixed")):
            times = pd.to_datetime(texts, format=form, utc=True, errors="coerce")
            if not times.hasnans:
                return times.tz_localize(None).to_numpy()
    return None
