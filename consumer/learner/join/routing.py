"""Which ad or campaign each row of a journal record is for, and which rows are for none that is declared."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from consumer.journal.rows import Kind, Rows
from consumer.learner.campaigns.catalog import Index
from consumer.learner.join.sales.keepsakes import EVERY_CAMPAIGN
from consumer.learner.tables.columns import Flags, Indices, Keys
from consumer.learner.tables.lookup import Lookup

NO_ROWS = np.empty(0, np.intp)

KeyTest = Callable[[Keys], Flags]


class Novelty(NamedTuple):
    """Which rows of a record are news. A reshard or an import may have brought counts that hold the others."""

    unseen: Flags  # By any shard that had their campaign.
    unread: Flags  # By this shard. That is what holds for a row that names no campaign.
    are_new_to: Callable[[Indices, Indices], Flags]  # Takes the places of rows, and a campaign for each.


class Routed(NamedTuple):
    places: Indices  # In the record.
    owners: Indices  # The slot of each impression, or the campaign of each other event.
    undeclared: Indices  # The places of those that were left out.


@dataclass
class Router:
    """For one record."""

    index: Index
    rows: Rows
    novelty: Novelty  # No other row is routed.
    still_declared: Flags | None  # As in `Catalog.still_declared`.

    def impressions(self) -> Routed:
        return self._declared(Kind.IMPRESSION, self.index.declared_slot, self.index.slot, has_counted=None)

    def after_impressions(self, kind: Kind, has_counted: KeyTest) -> Routed:
        """Clicks or conversions. An impression that has counted keeps them, even after a prune."""
        return self._declared(kind, self.index.declared_campaign, self.index.campaign, has_counted)

    def sales(self, named: Kind, shared: Kind) -> Routed:
        """Orders by customer, or refunds. Their campaign need only exist.

        One that names no campaign is taken again after a reshard or an import, for the campaigns that lack it.
        """
        is_shared = self._is_of(shared)
        places = np.flatnonzero((self.novelty.unseen & self._is_of(named)) | (self.novelty.unread & is_shared))
        if not len(places):
            return Routed(NO_ROWS, NO_ROWS, NO_ROWS)
        campaigns = np.full(len(places), EVERY_CAMPAIGN)
        known, numbers = self.index.campaign.find(self.rows["target"][places])
        campaigns[known] = numbers
        is_taken = is_shared[places] | (campaigns != EVERY_CAMPAIGN)
        return Routed(places[is_taken], campaigns[is_taken], undeclared=places[~is_taken])

    def _is_of(self, kind: Kind) -> Flags:
        return self.rows["kind"] == int(kind)  # numpy takes several times as long over a member of an enum.

    def _declared(self, kind: Kind, now: Lookup, ever: Lookup, has_counted: KeyTest | None) -> Routed:
        """Takes the owners that are declared now, and all that ever were."""
        rows = self.rows
        places = np.flatnonzero(self.novelty.unseen & self._is_of(kind))
        declared, owners = now.find(rows["target"][places])
        if len(declared) == len(places):
            return Routed(places, owners, NO_ROWS)
        is_taken = np.zeros(len(places), np.bool_) if self.still_declared is None else self.still_declared[places]
        is_taken[declared] = True
        if has_counted:
            is_taken |= has_counted(rows["key"][places])
        _, owners = ever.find(rows["target"][places[is_taken]])
        return Routed(places[is_taken], owners, undeclared=places[~is_taken])
