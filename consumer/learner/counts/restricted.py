"""Gives a bit to each of a campaign's ads that has been missing from a list of eligible ads.

A remembered impression then needs only 64 bits to tell its click which ads were missing. The last bit says that still
other ads were. A removed ad's bit goes to another when it is needed, so each is good only for a range of ids.
"""

from collections.abc import Callable, Container, Iterator, Sequence

import numpy as np

from consumer.config.limits import NEVER
from consumer.journal.eligible_lists import UNLISTED, AdHashes, EligibleLists, ad_hash
from consumer.journal.exported_campaign import RESTRICTED_BITS
from consumer.journal.rows import Rows
from consumer.journal.stored import Stored
from consumer.learner.campaigns.catalog import Campaign, Catalog
from consumer.learner.tables.columns import Flags, Indices, Keys, Values
from consumer.learner.tables.renumbering import Renumbering
from consumer.learner.tables.state_part import Saved, StatePart
from policies.counts.parts.part import Missing

MOST_PAIRS = 8192  # A campaign's ads times those with a bit. Its history has counts for each such pair.
OTHERS = np.uint64(1 << RESTRICTED_BITS)


class Bit(Stored):
    ad: str
    # The numbers of the first remembered impression that it is good for, and of the first that it is no longer.
    since: int
    until: int = NEVER


class RestrictedFacts(Stored):
    bits: dict[int, list[Bit]] = {}


class RestrictedAds(StatePart):
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self.bits: dict[int, list[Bit]] = {}  # By campaign number. A campaign has an entry once any ad was missing.

    def renumber(self, renumbering: Renumbering) -> None:
        self.bits = renumbering.of_keys(self.bits)

    def save(self) -> Saved:
        return Saved(RestrictedFacts.model_construct(bits=self.bits))

    def load(self, saved: Saved) -> None:
        self.bits = saved.facts.bits

    def fit(self, campaign: Campaign, next_id: int) -> None:
        """Ends the bits of the ads that have been removed."""
        for bit in self.bits.get(campaign.number, ()):
            if bit.until == NEVER and bit.ad not in campaign.spec.ads:
                bit.until = next_id

    def for_export(self, campaign: Campaign) -> list[str | None] | None:
        bits = self.bits.get(campaign.number)
        return None if bits is None else [bit.ad if bit.until == NEVER else None for bit in bits]

    def adopt(self, campaign: Campaign, ads: Sequence[str | None] | None, next_id: int) -> None:
        """The ids that come with an export need its bits. None come if the campaign has bits of its own."""
        if ads is not None and campaign.number not in self.bits and campaign.slots:
            ended = Bit(ad=next(iter(campaign.slots)), since=next_id, until=next_id)
            bits = [Bit(ad=ad, since=next_id) if ad in campaign.slots else ended for ad in ads]
            self.bits[campaign.number] = bits

    def learn(
        self, rows: Rows, campaigns: Indices, lists: EligibleLists, next_id: int, before_reuse: Callable[[int], object]
    ) -> Keys:
        """Takes new impressions, gives bits to the ads that they lack, and returns their masks.

        `before_reuse` is called with a campaign's number before one of its bits changes its meaning.
        """
        others = rows["eligible"] >= UNLISTED  # Until a list is found to make sense.
        for campaign, at, places in self._listed(rows, campaigns, lists):
            paused = set(campaign.paused_ads)
            while True:
                bits = self.bits.get(campaign.number, [])
                having = {bit.ad for bit in bits if bit.until == NEVER}
                without = [ad for ad in campaign.spec.ads if ad not in having and ad not in paused]
                hashes = _hashes(without)
                others[at] = lacking = _lack_any(lists, places, hashes)
                room = min(RESTRICTED_BITS, MOST_PAIRS // max(len(campaign.spec.ads), 1)) - len(having)
                if room <= 0 or not lacking.any():
                    break
                for place in np.flatnonzero(~lists.hold(places[lacking][:1], hashes))[:room].tolist():
                    self._give_bit(campaign.number, Bit(ad=without[place], since=next_id), before_reuse)
        for number in np.unique(campaigns[others]).tolist():
            self.bits.setdefault(number, [])
        numbers = np.full(len(rows), next_id)
        return self.still_valid(self.masks(rows, campaigns, lists), campaigns, numbers) | others * OTHERS

    def _give_bit(self, number: int, bit: Bit, before_reuse: Callable[[int], object]) -> None:
        bits = self.bits.setdefault(number, [])
        if len(bits) < RESTRICTED_BITS:
            bits.append(bit)
        else:
            before_reuse(number)
            bits[int(np.argmin([each.until for each in bits]))] = bit

    def masks(self, rows: Rows, campaigns: Indices, lists: EligibleLists) -> Keys:
        """By the bits as they are now. `still_valid` takes out those that do not apply."""
        masks = np.zeros(len(rows), np.uint64)
        for campaign, at, places in self._listed(rows, campaigns, lists):
            if bits := self.bits.get(campaign.number):
                distinct, which = np.unique(places, return_inverse=True)
                masks[at] = _as_masks(~lists.hold(distinct[:, None], _hashes([bit.ad for bit in bits])))[which]
        return masks

    def mask_of(self, number: int, ads: Container[str]) -> np.uint64:
        """The bits that these ads have now."""
        bits = enumerate(self.bits.get(number, []))
        return np.uint64(sum(1 << place for place, bit in bits if bit.ad in ads and bit.until == NEVER))

    def still_valid(self, masks: Keys, campaigns: Indices, numbers: Values) -> Keys:
        valid = np.zeros_like(masks)
        for number in np.unique(campaigns[masks != 0]).tolist():
            at, bits = np.flatnonzero((campaigns == number) & (masks != 0)), self.bits.get(number, [])
            since, until = np.array([(bit.since, bit.until) for bit in bits], np.int64).reshape(-1, 2).T
            valid[at] = masks[at] & _as_masks((since <= numbers[at, None]) & (numbers[at, None] < until))
        return valid

    def missing(self, number: int, masks: Keys | None) -> Missing | None:
        """In the form that the campaign's history takes."""
        if masks is None or not masks.any():
            return None
        campaign = self._catalog.by_number[number]
        places = self._catalog.slots["place"][campaign.slots_of(bit.ad for bit in self.bits.get(number, []))]
        flags = np.unpackbits(np.ascontiguousarray(masks).view(np.uint8).reshape(-1, 8), axis=1, bitorder="little") > 0
        return Missing(flags[:, : len(places)], places, unlisted=flags[:, RESTRICTED_BITS])

    def _listed(
        self, rows: Rows, campaigns: Indices, lists: EligibleLists
    ) -> Iterator[tuple[Campaign, Indices, Indices]]:
        """Each campaign, with its rows that have a list and the places of those lists.

        A list without the ad that was shown makes no sense, and is left out.
        """
        listed = np.flatnonzero(rows["eligible"] > UNLISTED)
        for number in np.unique(campaigns[listed]).tolist():
            campaign, at = self._catalog.by_number[number], listed[campaigns[listed] == number]
            places = lists.hashes.searchsorted(rows["eligible"][at])
            _, slots = self._catalog.index.slot.find(rows["target"][at])
            shown, which = np.unique(self._catalog.slots["place"][slots], return_inverse=True)
            names = list(campaign.slots)
            sensible = lists.hold(places, _hashes([names[place] for place in shown.tolist()])[which])
            yield campaign, at[sensible], places[sensible]


def _hashes(ads: Sequence[str]) -> AdHashes:
    return np.array(list(map(ad_hash, ads)), np.uint32)


def _lack_any(lists: EligibleLists, places: Indices, ads: AdHashes) -> Flags:
    """A list that is shorter than the ads needs no look, which bounds the work by the size of the lists."""
    distinct, which = np.unique(places, return_inverse=True)
    lacking = lists.lengths[distinct] < len(np.unique(ads))
    lacking[~lacking] = ~lists.hold(distinct[~lacking, None], ads).all(axis=1)
    return lacking[which]


def _as_masks(flags: Flags) -> Keys:
    packed = np.zeros((len(flags), 8), np.uint8)
    packed[:, : (flags.shape[1] + 7) // 8] = np.packbits(flags, axis=1, bitorder="little")
    return packed.view(np.uint64).ravel()
