"""Each ad's share of its campaign's last thousand impressions or so, in a way that no single visitor can raise.

They fade by the count of impressions and not by time, so a backlog gives what live traffic would have.
"""

from collections.abc import Mapping

import numpy as np

from consumer.learner.campaigns.catalog import Campaign, Catalog
from consumer.learner.tables.columns import Indices, Values
from consumer.learner.tables.renumbering import Renumbering
from consumer.learner.tables.state_part import Saved, StatePart
from policies.counts.evidence import Floats

WHOLE = 16  # What an impression is worth. Each of a frequent visitor's is worth less, down to 1.
HALF_LIFE = 500 * WHOLE
MOST = 1 << 40  # For one ad, so that no import makes a sum overflow.
EVEN_START = 5 * WHOLE  # Until a campaign has had this much, every ad has all of it.


class RecentShares(StatePart):
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._by_slot = np.zeros(0, np.int64)
        self._by_campaign = np.zeros(0, np.int64)  # Their sums, which are not saved.

    def of(self, slots: Indices) -> Floats:
        self._fit()
        sums = self._by_campaign[self._catalog.slots["campaign"][slots]]
        return np.where(sums < EVEN_START, 1, self._by_slot[slots] / np.maximum(sums, 1))

    def add(self, slots: Indices, visits: Values) -> None:
        """`visits` says how many impressions each one's visitor is known to have had."""
        self._fit()
        campaigns, worth = self._catalog.slots["campaign"][slots], np.maximum(WHOLE // visits, 1)
        added = np.bincount(campaigns, worth, len(self._by_campaign)).astype(np.int64)
        for number in np.flatnonzero((self._by_campaign + added > 2 * HALF_LIFE) & (added > 0)).tolist():
            campaign, halvings = self._catalog.by_number[number], np.clip(added[number] // HALF_LIFE, 1, 62)
            self._set(campaign, self._by_slot[campaign.every_slot] >> halvings)
        np.add.at(self._by_slot, slots, worth)
        self._by_campaign += added

    def _set(self, campaign: Campaign, amounts: Values) -> None:
        self._by_slot[campaign.every_slot] = amounts
        self._by_campaign[campaign.number] = amounts.sum()

    def _fit(self) -> None:
        if missing := len(self._catalog.slots) - len(self._by_slot):
            self._by_slot = np.pad(self._by_slot, (0, missing))
        if missing := len(self._catalog.by_number) - len(self._by_campaign):
            self._by_campaign = np.pad(self._by_campaign, (0, missing))

    def for_export(self, campaign: Campaign) -> dict[str, int]:
        self._fit()
        return {ad: int(self._by_slot[slot]) for ad, slot in campaign.slots.items() if self._by_slot[slot]}

    def adopt(self, campaign: Campaign, by_ad: Mapping[str, int]) -> None:
        """In place of its own."""
        self._fit()
        self._set(campaign, np.array([min(by_ad.get(ad, 0), MOST) for ad in campaign.slots], np.int64))

    def renumber(self, renumbering: Renumbering) -> None:
        self._by_slot = self._by_slot[renumbering.kept_slots[: len(self._by_slot)]]
        self._by_campaign = self._by_campaign[renumbering.kept_campaigns[: len(self._by_campaign)]]

    def save(self) -> Saved:
        self._fit()
        return Saved(arrays={"by_slot": self._by_slot})

    def load(self, saved: Saved) -> None:
        self._fit()
        self._by_slot[: len(saved.arrays["by_slot"])] = saved.arrays["by_slot"]
        np.add.at(self._by_campaign, self._catalog.slots["campaign"], self._by_slot)
