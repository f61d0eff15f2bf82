"""Reads the probability with which each row's ad was drawn."""

import re

import numpy as np
import pandas as pd

from policies.counts.evidence import Floats
from producer_sim.compare.reading.table import Table
from producer_sim.compare.reading.values import each, is_missing, number, plain

PLAIN_DECIMAL = r"[01]?\.[0-9]+|[0-9](\.[0-9]+)?([eE]-[0-9]{1,2})?"
LEAST = 1e-12  # A lower one counts as this, so that no weight overflows.
BLANK = 0.0
HEADER = re.compile(r"(action|logging|selection)?(prob|probability|propensity|propensityscore|pscore)")
HINT = (
    "If a bandit chose the ads, its choice can make a worse ad win. To allow for that, add --probability-column {!r}."
)


def hints_at_probabilities(table: Table) -> list[str]:
    """Such a column may as well hold a predicted click rate, so it is never taken unasked."""
    return [HINT.format(name) for name in table.names if HEADER.fullmatch(plain(name))][:1]


def read_probabilities(table: Table, piece: pd.DataFrame, at: int, shown: Floats) -> Floats:
    """Only rows with impressions need one. The others get BLANK if they have none."""
    cells = piece[at]
    # Nearly every cell may be different, so the usual form is not read one by one.
    is_plain = cells.str.fullmatch(PLAIN_DECIMAL).to_numpy(bool)
    numbers = np.empty(len(cells))
    numbers[is_plain] = cells[is_plain].astype("double[pyarrow]").to_numpy(float)
    numbers[~is_plain] = each(cells[~is_plain], _number)
    is_good = (numbers > 0) & (numbers <= 1)
    if len(bad := cells[~is_good & (shown > 0)]):
        found = f"has {bad.iloc[0][:40]!r}" if bad.iloc[0] else "is empty"
        problem = f"{table.names[at]!r} {found}, where a probability above 0 and up to 1 belongs, such as 0.25 or 25%."
        raise table.error(bad.index[0], problem)
    return np.where(is_good, np.maximum(numbers, LEAST), BLANK)


def _number(cell: str) -> float:
    """A word such as `yes` is no probability."""
    return number(cell) if any(map(str.isdigit, cell)) and not is_missing(cell) else np.nan
