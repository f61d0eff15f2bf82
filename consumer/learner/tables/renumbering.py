"""How a shard's campaigns and slots close ranks when the deleted ones are swept out. They keep their order."""

from collections.abc import Mapping
from typing import TypeVar

import numpy as np

from consumer.learner.tables.columns import Flags, Indices

GONE = -1

Value = TypeVar("Value")


class Renumbering:
    def __init__(self, kept_campaigns: Flags, kept_slots: Flags, gone_names: set[str], gone_targets: set[int]) -> None:
        self.kept_campaigns, self.kept_slots = kept_campaigns, kept_slots
        self.gone_names, self.gone_targets = gone_names, gone_targets
        # By old number, the new one or GONE.
        self.campaigns, self.slots = _new_numbers(kept_campaigns), _new_numbers(kept_slots)
        self._numbers: list[int] = self.campaigns.tolist()

    def of_keys(self, by_campaign: Mapping[int, Value]) -> dict[int, Value]:
        """A negative key is no campaign's, and stays."""
        moved = {}
        for number, value in by_campaign.items():
            if number < 0:
                moved[number] = value
            elif self._numbers[number] != GONE:
                moved[self._numbers[number]] = value
        return moved

    def of_set(self, numbers: set[int]) -> set[int]:
        return {self._numbers[number] for number in numbers} - {GONE}


def _new_numbers(kept: Flags) -> Indices:
    return np.where(kept, kept.cumsum() - 1, GONE)
