"""Puts the rows on a calendar, for the charts. The verdict needs only their order."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from policies.counts.orders import MICROS
from policies.counts.parts.days import Dated
from policies.counts.zone import HOUR_MS
from producer_sim.compare.comparison import Hourly
from producer_sim.compare.reading.values import DATE, is_blank, moments, tidy

NO_HOUR = -1
EARLIEST, LATEST = np.datetime64("1990-01-01T00"), np.datetime64("2100-01-01T00")
UNIX_SECONDS_DIGITS = 10


def hours_of(times: "pd.Series[Any]") -> NDArray[np.int32] | None:
    """Each row's hour since 1970. None if the times name no dates, as `Mon`, `14:30` and `3` do not."""
    codes, distinct = times.factorize()
    if times.dtype == "category":
        texts = pd.Index([tidy(str(text)) for text in distinct])
        is_given = ~texts.map(is_blank).to_numpy(bool)
        given = moments(texts[is_given]) if any(map(DATE.match, texts[is_given][:1])) else None
    else:
        is_given = np.asarray(distinct) > 0
        given = np.asarray(distinct, float)[is_given]
    if given is None or not len(given):
        return None
    dates = (given if given.dtype.kind == "M" else _from_numbers(given)).astype("datetime64[h]")
    if not ((dates >= EARLIEST) & (dates < LATEST)).all():
        return None
    hours = np.full(len(distinct), NO_HOUR, np.int32)
    hours[is_given] = dates.astype(np.int64)
    return hours[codes]


def _from_numbers(numbers: NDArray[np.float64]) -> NDArray[np.datetime64]:
    """They are days such as 20260301, or Unix times in seconds or any thousandth of those."""
    digits = len(f"{numbers.max():.0f}")
    if digits == len("20260301"):
        return pd.to_datetime(numbers.astype(np.int64).astype(str), format="%Y%m%d", errors="coerce").to_numpy()
    per_second = 1000.0 ** max(0, -(-(digits - UNIX_SECONDS_DIGITS) // 3))
    return (numbers / per_second).astype(np.int64).astype("datetime64[s]")


def by_hour(rows: pd.DataFrame, names: list[str], ads: NDArray[np.integer]) -> Hourly | None:
    """Takes the rows of one test, and each one's place among the names."""
    if "hour" not in rows:
        return None
    cells, keys = pd.factorize(rows["hour"].to_numpy(np.int64) * len(names) + ads, sort=True)

    def summed(column: str) -> NDArray[Any]:
        return np.bincount(cells, rows[column]) if column in rows else np.zeros(len(keys))

    kinds = [summed("shown"), summed("clicks"), summed("orders"), *np.divmod(summed("micros"), MICROS)]
    counts = np.rint(np.column_stack(kinds)).astype(np.int64)
    hours, places = np.divmod(keys, len(names))
    is_kept = (hours != NO_HOUR) & counts.any(axis=1)
    return Hourly(names, Dated(hours[is_kept] * HOUR_MS, places[is_kept], counts[is_kept]))
