"""The join's two stores of ids, which know what their values mean.

A value is the time of its event, above the number of its owner. An impression's owner is its ad's slot, and a click's
is its campaign.
"""

import numpy as np

from consumer.journal.rows import Kind, Rows
from consumer.learner.campaigns.catalog import MAX_SLOTS, SLOT_BITS, Catalog
from consumer.learner.tables.columns import Indices, Keys, Values
from consumer.learner.tables.id_store import ERASED, IdStore
from consumer.learner.tables.renumbering import GONE, Renumbering

RENUMBERED_AT_ONCE = 1 << 16


def pack(times: Values, owners: Indices) -> Values:
    return (times.view(np.uint64) << np.uint64(SLOT_BITS)).view(np.int64) | owners


def unpack(values: Values) -> tuple[Values, Indices]:
    return (values.view(np.uint64) >> np.uint64(SLOT_BITS)).view(np.int64), values & MAX_SLOTS


class RememberedIds(IdStore):
    kind: Kind

    def __init__(self, catalog: Catalog) -> None:
        super().__init__()
        self._catalog = catalog

    def values_of(self, rows: Rows) -> Values:
        """Their targets must be known ones."""
        raise NotImplementedError

    def targets_of(self, owners: Indices) -> Keys:
        raise NotImplementedError

    def campaigns(self, at: Indices | slice) -> Indices:
        """An erased id gets that of owner 0."""
        raise NotImplementedError

    def times_and_owners(self, at: Indices) -> tuple[Values, Indices]:
        return unpack(self.ids["value"][at])

    def _owners(self, at: Indices | slice) -> Indices:
        values = self.ids["value"][at]
        return (values & MAX_SLOTS) * (values != ERASED)

    def _renumber_owners(self, new_owners: Indices) -> None:
        values = self.ids["value"]
        for start in range(0, len(values), RENUMBERED_AT_ONCE):
            at = start + np.flatnonzero(values[start : start + RENUMBERED_AT_ONCE] != ERASED)
            times, owners = unpack(values[at])
            values[at] = pack(times, new_owners[owners])
            self.erase(at[new_owners[owners] == GONE])
        self.forget_erased_at_front()


class Impressions(RememberedIds):
    """Each is flagged once it is clicked."""

    kind = Kind.IMPRESSION

    def values_of(self, rows: Rows) -> Values:
        _, slots = self._catalog.index.slot.find(rows["target"])
        return pack(rows["time"], slots)

    def targets_of(self, owners: Indices) -> Keys:
        return self._catalog.slots["target"][owners]

    def campaigns(self, at: Indices | slice) -> Indices:
        return self._catalog.slots["campaign"][self._owners(at)]

    def renumber(self, renumbering: Renumbering) -> None:
        self._renumber_owners(renumbering.slots)


class EarlyClicks(RememberedIds):
    """Those that came before their impressions. Each waits until it is flagged."""

    kind = Kind.CLICK

    def values_of(self, rows: Rows) -> Values:
        _, campaigns = self._catalog.index.campaign.find(rows["target"])
        return pack(rows["time"], campaigns)

    def targets_of(self, owners: Indices) -> Keys:
        return self._catalog.index.campaign_targets[owners]

    def campaigns(self, at: Indices | slice) -> Indices:
        return self._owners(at)

    def waiting(self, among_oldest: int | None = None) -> Indices:
        """The campaign of each that waits."""
        oldest = slice(among_oldest)
        return self.campaigns(oldest)[~self.ids["flag"][oldest]]

    def waiting_for(self, keys: Keys) -> tuple[Indices, Indices]:
        """As `find`, among those that wait."""
        asked, at = self.find(keys)
        waits = ~self.ids["flag"][at]
        return asked[waits], at[waits]

    def renumber(self, renumbering: Renumbering) -> None:
        self._renumber_owners(renumbering.campaigns)
