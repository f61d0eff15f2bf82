"""Puts one test's rows through the worker's check of the split."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from policies.answers.finding import WrongSplit
from policies.answers.judging.wrong_split import by_name
from policies.counts.evidence import Counts
from policies.counts.history import NO_CLICK, History
from policies.counts.left_out.sifted import Stretch, merged
from policies.counts.zone import DAY_MS, HOUR_MS, UTC
from policies.inference.hazards.split import find_mismatches
from producer_sim.compare.logs.dates import EARLIEST_MS

ROWS_AT_ONCE = 1_000_000


class SplitCheck(NamedTuple):
    wrong: tuple[WrongSplit, ...] = ()
    void: tuple[Stretch, ...] = ()  # The whole hours of those that are over.


NO_FAULT = SplitCheck()


def check_split(rows: pd.DataFrame, left_out: pd.DataFrame) -> SplitCheck:
    """The ads that were left out count here, since the others would seem to have too many impressions without them."""
    asked_out = set(left_out["ad"].unique())
    rows = pd.concat([rows, left_out], join="inner") if asked_out else rows
    rows = rows.loc[rows["shown"] > 0, rows.columns.intersection(["ad", "shown", "probability", "visitor", "ms"])]
    is_dated = "ms" in rows and bool((rows["ms"] >= EARLIEST_MS).any())
    places, ads = rows["ad"].factorize()
    names = list(map(str, ads))
    times_ms = rows["ms"].to_numpy() if is_dated else np.full(len(rows), DAY_MS)

    wrong, void = [], []
    for mismatch in find_mismatches(_history(rows, places, times_ms)):
        if names[mismatch.ad] in asked_out and mismatch.favoured is None:
            continue  # Its lost impressions take nothing from the others.
        if mismatch.start_ms < EARLIEST_MS:
            wrong.append(replace(by_name(mismatch, names, UTC), start="", end=None))
            continue
        mismatch = mismatch._replace(start_ms=max(mismatch.start_ms, int(times_ms.min())))
        wrong.append(by_name(mismatch, names, UTC))
        if mismatch.end_ms is not None:
            void.append((mismatch.start_ms // HOUR_MS * HOUR_MS, -(-mismatch.end_ms // HOUR_MS) * HOUR_MS))
    return SplitCheck(tuple(wrong), tuple(merged(void)))


def _history(rows: pd.DataFrame, ads: Counts, times_ms: Counts) -> History:
    history = History()
    for start in range(0, len(rows), ROWS_AT_ONCE):
        part = slice(start, start + ROWS_AT_ONCE)
        own = rows.iloc[part]
        history.add(
            ads[part],
            times_ms[part],
            np.full(len(own), NO_CLICK),
            own["shown"].to_numpy(np.int64),
            tags=own["visitor"].to_numpy(np.uint16),
            chances=own["probability"].to_numpy(),
        )
    return history
