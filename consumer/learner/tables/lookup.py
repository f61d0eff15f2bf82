"""Finds the numbers of many hashes at once, among some that do not change."""

import numpy as np

from consumer.learner.tables.columns import Indices, Keys


class Lookup:
    def __init__(self, targets: Keys, numbers: Indices) -> None:
        order = np.argsort(targets)
        self._targets, self._numbers = targets[order], numbers[order]

    def __len__(self) -> int:
        return len(self._targets)

    def find(self, targets: Keys) -> tuple[Indices, Indices]:
        """The positions of the targets that it knows, and their numbers."""
        if not len(self._targets):
            return np.empty(0, np.intp), np.empty(0, np.intp)
        at = np.minimum(self._targets.searchsorted(targets), len(self._targets) - 1)
        [known] = (self._targets[at] == targets).nonzero()
        return known, self._numbers[at[known]]
