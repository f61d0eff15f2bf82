"""The combinations of values that some columns have."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from policies.counts.evidence import Counts


def combination_codes(rows: pd.DataFrame, columns: Sequence[Hashable]) -> Counts:
    """Numbers each row's combination, from 0."""
    codes = np.zeros(len(rows), np.int64)
    for column in columns:
        codes *= rows[column].nunique()
        codes += rows[column].factorize()[0]
        codes = pd.factorize(codes)[0]
    return codes


def count_combinations(rows: pd.DataFrame, *columns: Hashable) -> int:
    return int(combination_codes(rows, columns).max()) + 1


def ads_meet(rows: pd.DataFrame, *columns: Hashable) -> bool:
    """Whether some combination has more than one ad."""
    return count_combinations(rows, *columns, "ad") > count_combinations(rows, *columns)
