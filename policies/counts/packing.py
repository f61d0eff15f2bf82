"""A whole history as named arrays. They are part of the stored format."""

from collections.abc import Mapping

import numpy as np

from policies.counts.churn import shelf
from policies.counts.evidence import Counts
from policies.counts.history import History
from policies.counts.tables import with_ads_moved

OWN_ARRAYS = ("starts", "counts", "delays", "latest")


def arrays_of(history: History) -> dict[str, Counts]:
    own = {name: getattr(history, name) for name in OWN_ARRAYS}
    return own | {"scalars": np.array([history.last_click_ms, history.level], np.int64)} | history.tables()


def history_from(arrays: Mapping[str, Counts], places: Counts | None = None, ads: int = 0) -> History:
    """`places` says where each of its ads goes, among so many. Raises ValueError or KeyError if they do not fit."""
    tables = dict(arrays)
    starts, counts, delays, latest = (tables.pop(name).copy() for name in OWN_ARRAYS)
    last_click_ms, level = tables.pop("scalars").tolist()
    if counts.ndim != 3 or len(counts) != len(starts):
        raise ValueError("counts that do not fit their periods")
    if not shelf.is_among(tables):
        counts = with_ads_moved(counts, places, ads)
    history = History(starts, counts, delays, latest, last_click_ms, level)
    history.take_tables(tables, places)
    return history
