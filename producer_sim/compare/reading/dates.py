"""Puts the rows on a calendar, for the charts. The verdict needs only their order."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from policies.counts.orders import MICROS
from policies.counts.parts.days import Dated
from policies.counts.zone import HOUR_MS
from producer_sim.compare.comparison import Hourly
from producer_sim.compare.logs.dates import UNDATED, dates_ms

NO_HOUR = -1


def hours_of(times: "pd.Series[Any]") -> NDArray[np.int32] | None:
    """Each row's hour since 1970. None if the times name no dates, as `Mon`, `14:30` and `3` do not."""
    times_ms = dates_ms(times)
    return None if times_ms is None else np.where(times_ms == UNDATED, NO_HOUR, times_ms // HOUR_MS).astype(np.int32)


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
