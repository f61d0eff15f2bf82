"""Which of a campaign's ads keep a column in its history. The others go to its shelf.

Only a command moves an ad, so the choice does not depend on when the history is read.
"""

import numpy as np

from policies.counts.evidence import Counts
from policies.counts.history import History

MOST_REMOVED = 40  # That have a column, or half as many as the campaign has now. Beyond that, half so many keep theirs.


def has_too_many(removed: int, declared: int) -> bool:
    return removed > _most_removed(declared)


def places_to_keep(history: History, declared: Counts) -> Counts:
    """Those of the declared ads, and of the removed ones that were shown last."""
    removed = np.setdiff1d(history.kept, declared)
    if has_too_many(len(removed), len(declared)):
        was_shown = history.counts[:, :, history.columns_of(removed)].any(axis=1)
        last_periods = (was_shown * np.arange(1, len(history.starts) + 1)[:, None]).max(axis=0, initial=0)
        removed = removed[last_periods.argsort(kind="stable")[-(_most_removed(len(declared)) // 2) :]]
    return np.union1d(declared, removed)


def _most_removed(declared: int) -> int:
    return max(MOST_REMOVED, declared // 2)
