"""The times of a file's rows, where they are dates."""

from typing import Any

import numpy as np
import pandas as pd

from policies.counts.evidence import Counts, Floats
from producer_sim.compare.reading.values import CLOCK, is_blank, moments, tidy

EARLIEST_MS, LATEST_MS = 631_152_000_000, 4_102_444_800_000  # The years 1990 and 2100.
UNITS_MS = (1000, 1, 1e-3, 1e-6)  # Of Unix times.
UNDATED = 0


def dates_ms(times: "pd.Series[Any]") -> Counts | None:
    """None for labels and for numbers such as days 1 to 14. A time without a zone is in UTC, and a blank is UNDATED."""
    codes, distinct = times.factorize()
    if times.dtype == "category":
        texts = pd.Index([tidy(str(text)) for text in distinct])
        is_given = ~texts.map(is_blank).to_numpy(bool)
        given = moments(texts[is_given]) if is_given.any() and not CLOCK.fullmatch(texts[is_given][0]) else None
    else:
        is_given = np.asarray(distinct) > 0
        given = np.asarray(distinct, float)[is_given]
    if given is None or not len(given):
        return None
    found = given.astype("datetime64[ms]").astype(np.int64) if given.dtype.kind == "M" else _from_numbers(given)
    if found is None or not _are_plausible(found):
        return None
    by_code = np.full(len(distinct), UNDATED, np.int64)
    by_code[is_given] = found
    return by_code[codes]


def _from_numbers(numbers: Floats) -> Counts | None:
    """Unix times, or days written as 20260301."""
    for unit_ms in UNITS_MS:
        if _are_plausible(numbers * unit_ms):
            return (numbers * unit_ms).astype(np.int64)
    if numbers.min() < 19_900_101 or numbers.max() > 21_000_101:
        return None
    days = pd.to_datetime(numbers.astype(np.int64).astype(str), format="%Y%m%d", errors="coerce")
    return None if days.hasnans else days.to_numpy().astype("datetime64[ms]").astype(np.int64)


def _are_plausible(times_ms: Counts | Floats) -> bool:
    return bool(times_ms.min() >= EARLIEST_MS and times_ms.max() < LATEST_MS)
