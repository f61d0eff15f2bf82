"""Tags events by what their visitors have done before: a first view, or one beyond the visitor's allowance."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from consumer.journal.exported_campaign import ExportedCampaign
from consumer.learner.campaigns.catalog import Campaign, Catalog
from consumer.learner.counts.heavy_visitors import HeavyVisitors, Traffic, Visits
from consumer.learner.counts.recent_shares import RecentShares
from consumer.learner.counts.seen_visitors import LEAST_FULL_HASH, SeenVisitors
from consumer.learner.tables.columns import Columns, Indices, Values
from consumer.learner.tables.state_part import StatePart
from policies.counts.tags import FIRST_VIEW, SURPLUS, Tags


class Visitors:
    def __init__(self, catalog: Catalog, by_campaign: Columns) -> None:
        """`by_campaign` has the impressions and the clicks that each has counted."""
        self._catalog, self._by_campaign = catalog, by_campaign
        self.seen = SeenVisitors(catalog)
        self.heavy = HeavyVisitors()
        self.shares = RecentShares(catalog)

    @property
    def parts(self) -> dict[str, StatePart]:
        return {"seen_visitors": self.seen, "heavy_visitors": self.heavy, "recent_shares": self.shares}

    def learn_impressions(self, visitors: NDArray[np.uint32], slots: Indices, times_ms: Values) -> Tags:
        """Takes those that are about to be counted, and returns the bits that their tags gain."""
        is_first = self.seen.learn(visitors, self._catalog.slots["campaign"][slots], times_ms)
        surplus, visits = np.zeros(len(slots), np.bool_), np.ones(len(slots), np.int64)
        returning = np.flatnonzero(~is_first & (visitors >= LEAST_FULL_HASH))
        if len(returning):
            events = self._visits(visitors[returning], slots[returning])
            surplus[returning], visits[returning] = self.heavy.learn_impressions(events)
        self.shares.add(slots[~surplus], visits[~surplus])
        return is_first * np.uint16(FIRST_VIEW) | surplus * np.uint16(SURPLUS)

    def learn_clicks(self, visitors: NDArray[np.uint32], slots: Indices, tags: Tags) -> Tags:
        """The same for clicks, with the visitors and the tags of their impressions."""
        surplus = np.zeros(len(slots), np.bool_)
        known = np.flatnonzero(visitors >= LEAST_FULL_HASH)
        if len(known):
            has_returned = tags[known] & FIRST_VIEW == 0
            surplus[known] = self.heavy.learn_clicks(self._visits(visitors[known], slots[known]), has_returned)
        return surplus * np.uint16(SURPLUS)

    def _visits(self, visitors: NDArray[np.uint32], slots: Indices) -> Visits:
        campaigns, targets = self._catalog.slots["campaign"][slots], self._catalog.slots["target"][slots]
        impressions, clicks = self._by_campaign["impressions"][campaigns], self._by_campaign["clicks"][campaigns]
        traffic = Traffic(impressions, clicks, self.seen.visitors(campaigns))
        return Visits(visitors, campaigns, targets, self.shares.of(slots), traffic)

    def for_export(self, campaign: Campaign) -> dict[str, Any]:
        """By the fields of an exported campaign."""
        return {
            "seen": self.seen.for_export(campaign.number),
            "heavy": self.heavy.for_export(campaign.number),
            "recent_shares": self.shares.for_export(campaign),
        }

    def adopt(self, campaign: Campaign, exported: ExportedCampaign | None) -> None:
        """None is for a reset, after which the visitors stay known."""
        if exported:
            self.seen.adopt(campaign.number, exported.seen)
            self.heavy.adopt(campaign.number, exported.heavy)
        self.shares.adopt(campaign, exported.recent_shares if exported else {})
