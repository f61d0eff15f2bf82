"""A shard's campaigns as the commands have defined them. It holds no counts.

Every ad ever declared has a slot, a number that it keeps when it is removed, so that what was learned of it is
there if it comes back. Campaigns and slots are numbered anew when deleted campaigns are swept out.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from consumer.config.campaigns_file import CampaignSpec, Counting
from consumer.config.limits import NEVER
from consumer.journal.ending import Ending
from consumer.journal.entry import Events
from consumer.journal.hashing import ad_target, campaign_target
from consumer.journal.inheritance import Cut, Deleted, Inheritance, Retired
from consumer.journal.rows import offsets_of
from consumer.journal.stored import Stored
from consumer.learner.tables.columns import Columns, Indices, Values
from consumer.learner.tables.lookup import Lookup
from consumer.learner.tables.renumbering import Renumbering
from consumer.learner.tables.state_part import Heir, Saved, StatePart
from policies.bandits.policy import Policy
from policies.counts.calendar import Windows
from policies.counts.left_out.sifted import Stretch
from policies.counts.zone import HOUR_MS
from policies.rewards import REWARDS
from policies.rewards.reward import Reward
from policies.serving.registry import POLICIES

DISCARDED_KEPT_MS = HOUR_MS
SLOT_BITS = 21
MAX_SLOTS = (1 << SLOT_BITS) - 1
# `place` is the ad's position among its campaign's slots, by which the campaign's history knows it.
SLOT_COLUMNS = {"target": np.uint64, "campaign": np.int64, "place": np.int64}


class Campaign(Stored):
    name: str
    number: int
    spec: CampaignSpec
    slots: dict[str, int] = {}
    declared: bool = True  # False once pruned.
    deleted_at: int | None = None  # By the shard's clock. It then waits to be swept out, and no name finds it.
    discarded_ms: int | None = None  # The stamp of a retirement after which a worker is to delete it.
    paused: bool = False
    paused_ads: list[str] = []
    excluded: list[Stretch] = []  # The hours that its weights and answers leave out, merged.
    ending: Ending | None = None  # Once a worker has seen its end pass.

    @property
    def end_ms(self) -> int:
        return self.spec.bounds_ms(self.spec.zone)[1] if self.spec.ends else NEVER

    @property
    def is_final(self) -> bool:
        return bool(self.ending and self.ending.final)

    @property
    def is_given_up(self) -> bool:
        """Discarded by a user, and not by a definition that may have a typing error. Its name then starts afresh."""
        return self.discarded_ms is not None and self.discarded_ms < self.spec.expiry_ms

    @property
    def expiry_ms(self) -> int:
        """When a worker is to delete it."""
        if self.discarded_ms is not None:
            return self.discarded_ms + DISCARDED_KEPT_MS
        return self.spec.expiry_ms

    @property
    def eligible(self) -> list[str]:
        if self.paused or not self.declared:
            return []
        paused = set(self.paused_ads)
        return [ad for ad in self.spec.ads if ad not in paused]

    @property
    def policy(self) -> Policy:
        return POLICIES[self.spec.policy]

    @property
    def reward(self) -> Reward:
        return REWARDS[self.spec.reward]

    @property
    def windows(self) -> Windows:
        spec = self.spec
        return Windows(
            1000 * spec.window_seconds, 1000 * spec.conversion_window_seconds, 1000 * spec.view_window_seconds
        )

    @property
    def seed(self) -> int:
        return campaign_target(self.name) if self.spec.seed is None else self.spec.seed

    @property
    def targets(self) -> list[int]:
        """Of the events that count for it."""
        if not self.declared:
            return []
        return [campaign_target(self.name), *(ad_target(self.name, ad) for ad in self.spec.ads)]

    def pause(self, ad: str | None, paused: bool) -> None:
        """Without an ad, the whole campaign."""
        if ad is None:
            self.paused = paused
        else:
            others = [each for each in self.paused_ads if each != ad]
            self.paused_ads = [*others, ad] if paused else others

    @property
    def every_slot(self) -> Indices:
        """Of the removed ads too, by place."""
        return np.fromiter(self.slots.values(), np.intp, len(self.slots))

    def slots_of(self, ads: Iterable[str]) -> Indices:
        return np.array([self.slots[ad] for ad in ads], np.intp)


class CatalogFacts(Stored):
    counting: Counting
    campaigns: list[Campaign]
    retired: list[Retired] = []
    deleted: list[Deleted] = []


class Index:
    """The catalog as arrays, for looking up whole columns of rows. A change to the catalog makes a new one.

    A delete only sets `deleted`. So whoever finds a campaign here must go by that, and not by its being declared.
    """

    def __init__(self, campaigns: Sequence[Campaign], slots: Columns, counting: Counting) -> None:
        """Takes the campaigns by number."""
        self.campaign_targets = np.array([campaign_target(each.name) for each in campaigns], np.uint64)
        self.deleted = np.array([each.deleted_at is not None for each in campaigns], np.bool_)
        self.has_caps = np.array([any(ad.has_cap for ad in each.spec.limits.values()) for each in campaigns], np.bool_)

        self.slot = Lookup(slots["target"], np.arange(len(slots)))
        self.campaign = Lookup(  # Of an impression's target or a click's.
            np.append(slots["target"], self.campaign_targets), np.append(slots["campaign"], np.arange(len(campaigns)))
        )
        declared = [each for each in campaigns if each.declared]
        declared_slots = np.array([each.slots[ad] for each in declared for ad in each.spec.ads], np.intp)
        declared_numbers = np.array([each.number for each in declared], np.intp)
        self.declared_slot = Lookup(slots["target"][declared_slots], declared_slots)
        self.declared_campaign = Lookup(self.campaign_targets[declared_numbers], declared_numbers)

        specs = [each.spec for each in campaigns]
        self.window_ms = 1000 * np.array([spec.window_seconds for spec in specs], np.int64)
        self.conversion_window_ms = 1000 * np.array([spec.conversion_window_seconds for spec in specs], np.int64)
        self.view_window_ms = 1000 * np.array([spec.view_window_seconds for spec in specs], np.int64)

        # How long ids are kept: the remembered ones by campaign, and the others by the shard's longest window.
        grace_ms = 1000 * counting.grace_seconds
        self.retention_ms = self.window_ms + grace_ms
        self.longest_retention_ms = int(self.retention_ms.max(initial=0))
        self.shortest_retention_ms = int(self.retention_ms.min(initial=self.longest_retention_ms))
        self.conversion_retention_ms = int(self.conversion_window_ms.max(initial=0)) + grace_ms
        self.view_retention_ms = int(self.view_window_ms.max(initial=0)) + grace_ms
        self.refund_retention_ms = 1000 * max((spec.refund_window_seconds for spec in specs), default=0) + grace_ms

        # Targets, each with the cut before which their events are an exception. The catalog fills these in.
        self.retired: list[tuple[Lookup, Cut]] = []
        self.used_again: list[tuple[Lookup, Cut]] = []  # Of campaigns that have the name of a deleted one.


def _lookup_of(targets: Collection[int]) -> Lookup:
    return Lookup(np.array(list(targets), np.uint64), np.arange(len(targets)))


def _before_ends(events: Events, listed: list[tuple[Lookup, Cut]]) -> NDArray[np.bool_]:
    """Which rows have a listed target, and lie before its cut."""
    before = np.zeros(len(events.rows), np.bool_)
    for lookup, ends in listed:
        for section, part in events.runs():
            known, _ = lookup.find(events.rows["target"][part])
            before[part][known] |= offsets_of(events.rows[part], section.end)[known] < ends.get(section.source, 0)
    return before


class Catalog(StatePart):
    def __init__(self) -> None:
        self.counting = Counting()
        self.campaigns: dict[str, Campaign] = {}
        self.erased: dict[str, Campaign] = {}  # Deleted and not yet swept out, the earliest first.
        self.by_number: list[Campaign] = []  # Both of those.
        self.slots = Columns(0, **SLOT_COLUMNS)
        self.retired: list[Retired] = []
        self.deleted: list[Deleted] = []  # Until the shard has read the input that came before.
        # These two are not saved. They are news for whoever follows the shard, who takes out what it has heard.
        self.edited: set[int] = set()  # The numbers of the campaigns that commands have changed.
        self.gone: set[str] | None = None  # The names of deleted ones. None until a worker asks for them.

    @cached_property
    def index(self) -> Index:
        index = Index(self.by_number, self.slots, self.counting)
        index.retired = [(_lookup_of(each.targets), each.ends) for each in self.retired]
        for deleted in self.deleted:
            targets = self.every_target_of(self.campaigns[name] for name in deleted.names if name in self.campaigns)
            if targets:
                index.used_again.append((_lookup_of(targets), deleted.ends))
        return index

    def _drop_index(self) -> None:
        vars(self).pop("index", None)

    @property
    def declared(self) -> list[Campaign]:
        return [campaign for campaign in self.by_number if campaign.declared]

    def existing(self, name: str) -> Campaign | None:
        return self.campaigns.get(name)

    def targets_of(self, names: Iterable[str]) -> set[int]:
        return {target for name in names if name in self.campaigns for target in self.campaigns[name].targets}

    def in_time(self, delays_ms: Values, windows_ms: Values) -> NDArray[np.bool_]:
        """Whether clicks or conversions came within their windows. One may be dated a little before its impression."""
        return (delays_ms >= -1000 * self.counting.clock_tolerance_seconds) & (delays_ms <= windows_ms)

    def set_retired(self, retired: list[Retired]) -> None:
        self.retired = retired
        self._drop_index()

    def still_declared(self, events: Events) -> NDArray[np.bool_]:
        """Which rows are about something that was removed only after they had reached Kafka."""
        return _before_ends(events, self.index.retired)

    def of_deleted(self, events: Events) -> NDArray[np.bool_] | None:
        """Which rows are about a deleted campaign that could be taken for a present one. None if there is none."""
        if not (self.erased or self.index.used_again):
            return None
        flags = _before_ends(events, self.index.used_again)
        known, numbers = self.index.campaign.find(events.rows["target"])
        flags[known[self.index.deleted[numbers]]] = True
        return flags

    def forget_passed(self, has_passed: Callable[[Cut], bool]) -> None:
        """What is kept only for the events before a cut."""
        retired = [each for each in self.retired if not has_passed(each.ends)]
        deleted = [each for each in self.deleted if not has_passed(each.ends)]
        is_outdated = len(retired) < len(self.retired) or (len(deleted) < len(self.deleted) and self.index.used_again)
        self.deleted = deleted
        if is_outdated:
            self.set_retired(retired)

    def declare(
        self, specs: Mapping[str, CampaignSpec], prune: Sequence[str] = (), counting: Counting | None = None
    ) -> None:
        self.counting = counting or self.counting
        for name, spec in specs.items():
            campaign = self.found_or_entered(name, spec)
            campaign.spec, campaign.declared, campaign.discarded_ms = spec, True, None
            if campaign.ending and campaign.ending.end_ms != campaign.end_ms:
                campaign.ending = None
            self.give_slots(campaign, spec.ads)
        for name in self.campaigns.keys() & prune:
            self.campaigns[name].declared = False
        self._drop_index()

    def found_or_entered(self, name: str, spec: CampaignSpec) -> Campaign:
        """For one that is about to be declared."""
        if name not in self.campaigns:
            self._enter(Campaign(name=name, number=len(self.by_number), spec=spec))
        return self.campaigns[name]

    def erase(self, names: list[str], now: int, ends: Cut | None) -> None:
        for name in names:
            campaign = self.erased[name] = self.campaigns.pop(name)
            campaign.declared, campaign.deleted_at = False, now
            if "index" in self.__dict__:
                self.index.deleted[campaign.number] = True
        if self.gone is not None:
            self.gone.update(names)
        if names and ends:
            self.deleted.append(Deleted(names=names, ends=ends))

    def without_erased(self) -> Renumbering:
        kept = np.array([campaign.deleted_at is None for campaign in self.by_number], np.bool_)
        return Renumbering(kept, kept[self.slots["campaign"]], set(self.erased), self._erased_targets())

    def every_target_of(self, campaigns: Iterable[Campaign]) -> set[int]:
        """Declared or not."""
        targets: set[int] = set()
        for campaign in campaigns:
            targets.add(campaign_target(campaign.name))
            targets.update(ad_target(campaign.name, ad) for ad in campaign.slots)
        return targets

    def _erased_targets(self) -> set[int]:
        return self.every_target_of(self.erased.values())

    def _retired_without(self, targets: set[int]) -> list[Retired]:
        kept = []
        for retired in self.retired:
            left = [target for target in retired.targets if target not in targets]
            if left:
                kept.append(Retired(targets=left, ends=retired.ends))
        return kept

    def _enter(self, campaign: Campaign) -> None:
        by_name = self.campaigns if campaign.deleted_at is None else self.erased
        by_name[campaign.name] = campaign
        self.by_number.append(campaign)

    def give_slots(self, campaign: Campaign, ads: Iterable[str]) -> None:
        new = [ad for ad in ads if ad not in campaign.slots]
        places = np.arange(len(new)) + len(campaign.slots)
        campaign.slots |= {ad: slot for slot, ad in enumerate(new, len(self.slots))}
        targets = np.array([ad_target(campaign.name, ad) for ad in new], np.uint64)
        self.slots.append(len(new), target=targets, campaign=campaign.number, place=places)

    def renumber(self, renumbering: Renumbering) -> None:
        kept, new_slots = list(self.campaigns.values()), renumbering.slots.tolist()
        for number, campaign in enumerate(kept):
            campaign.number = number
            for ad, slot in campaign.slots.items():  # A new object would keep memory in use that is about to be freed.
                campaign.slots[ad] = new_slots[slot]
        self.campaigns, self.erased, self.by_number = dict(self.campaigns.items()), {}, kept
        self.slots.keep(renumbering.kept_slots)
        self.slots["campaign"][:] = renumbering.campaigns[self.slots["campaign"]]
        self.edited = renumbering.of_set(self.edited)
        self.set_retired(self._retired_without(renumbering.gone_targets))

    def save(self) -> Saved:
        facts = CatalogFacts(
            counting=self.counting, campaigns=self.by_number, retired=self.retired, deleted=self.deleted
        )
        return Saved(facts, {name: self.slots[name] for name in SLOT_COLUMNS})

    def load(self, saved: Saved) -> None:
        self.counting, self.retired, self.deleted = saved.facts.counting, saved.facts.retired, saved.facts.deleted
        for campaign in saved.facts.campaigns:
            self._enter(campaign)
        self.erased = dict(sorted(self.erased.items(), key=lambda each: each[1].deleted_at or 0))
        self.slots.append(len(saved.arrays["target"]), **saved.arrays)

    @classmethod
    def hand_over(cls, parts: Sequence[Self], heir: Heir, inheritance: Inheritance) -> None:
        for catalog in parts:
            for retired in catalog._retired_without(catalog._erased_targets()):
                if retired not in inheritance.retired:
                    inheritance.retired.append(retired)
            for deleted in catalog.deleted:
                if deleted not in inheritance.deleted:
                    inheritance.deleted.append(deleted)

    def inherit(self, inheritance: Inheritance) -> None:
        self.deleted = inheritance.deleted
        self.set_retired(inheritance.retired)
