"""A campaign with a control, served by the clients' own draws and counted by a real shard, with its true gain."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from adbandit._serving import Serving
from consumer.config.campaigns_file import CampaignSpec
from consumer.learner.commands.declare import Declare
from consumer.learner.commands.pause import Pause
from consumer.results.attention.trouble import Cause
from tests.worlds.dirty import ADS, CAPS, NAME, Served, Site, visitor_hashes
from tests.worlds.weeks import daily

RATES = {"A": 0.1, "B": 0.16, "C": 0.1, "D": 0.07}
SPEC = {"ads": ADS, "control": "A", "holdout": 0.15}
OTHER_AUDIENCE = 3  # The factor on the rates of every second visitor, where a world has two audiences.
LATER_SLOT = 0.4

OldMenu = Callable[[dict[str, Any]], Any]


@dataclass(frozen=True)
class Fleet:
    """Every second visitor belongs to the other audience."""

    spec: dict[str, Any] = field(default_factory=dict)
    at_first: dict[str, Any] | None = None  # The settings that differ in the first half.
    rates: dict[str, float] = field(default_factory=lambda: RATES)
    old_clients: bool = False  # They serve the other audience.
    barred: str | None = None  # The ad that the other audience may not see.
    paused: bool = False  # The control, in the second half.
    page: int = 0
    steps: int = 16
    step_hours: int = 3
    per_step: int = 1000

    @property
    def has_two_audiences(self) -> bool:
        return bool(self.old_clients or self.barred)


WORLDS = {
    "plain": Fleet(),
    "no holdout": Fleet({"holdout": 0}),
    "old clients": Fleet(old_clients=True),
    "control not eligible": Fleet(barred="A"),
    "control not eligible, no holdout": Fleet({"holdout": 0}, barred="A"),
    "leader not eligible": Fleet(barred="B"),
    "paused": Fleet(paused=True),
    "capped": Fleet({"limits": {"A": {"max_weight": 0.05}, "B": {"max_weight": 0.6}}}),
    "pages": Fleet(page=2),
    "control set later": Fleet(at_first={"control": None}),
    "control changed": Fleet(at_first={"control": "D"}),
    "control added": Fleet(at_first={"control": None, "ads": ADS[1:]}),
    "control taken away": Fleet({"control": None}, at_first={"control": "D"}),
}
# With returning visitors, for the tests of a wrong split and of a cache.
HEALTHY = {
    "keys": Served({"control": "D", "holdout": 0.1}, keys=True),
    "nearly all held out": Served({"control": "D", "holdout": 0.92}, keys=True, eligible=True),
    "all of these": Served(CAPS | {"control": "B", "holdout": 0.1}, keys=True, eligible=True, page=2, pauses=True),
}


def play(world: Fleet, seed: int, old_menu: OldMenu | None = None) -> tuple[Site, float, bool]:
    """Returns the campaign, its true gain, and whether its split was ever taken to be wrong."""
    spec = SPEC | world.spec
    site, gain, was_flagged = Site(seed, **spec), 0.0, False
    site.command(Declare(campaigns={NAME: CampaignSpec(**spec | (world.at_first or {}))}))
    baseline = world.rates[spec["control"]] if spec["control"] else np.mean(list(world.rates.values()))
    for step in range(world.steps):
        if step == world.steps // 2:
            site.command(Declare(campaigns={NAME: CampaignSpec(**spec)}))
            site.command(Pause(campaign=NAME, ad="A", paused=world.paused))
        message = site.recommendation()
        menus = [Serving(message).menu()] * 2
        if world.old_clients:
            menus[1] = old_menu(message)
        elif world.barred:
            menus[1] = menus[0].among(ad for ad in ADS if ad != world.barred)

        people, choices, chances, lists = [], [], [], []
        for person in range(step * world.per_step, (step + 1) * world.per_step):
            menu, key, is_other = menus[person % 2], f"{seed}/{person}", person % 2 and world.has_two_audiences
            for slot, choice in enumerate(menu.many(world.page, key) if world.page else [menu.one(key)]):
                worth = daily(step * world.step_hours) * (OTHER_AUDIENCE if is_other else 1) * LATER_SLOT**slot
                if not (is_other and world.barred == spec["control"]):
                    gain += worth * (world.rates[choice.ad] - baseline)
                people.append(person)
                choices.append(choice)
                chances.append(worth * world.rates[choice.ad])
                lists.append(list(menu.ads) if is_other and world.barred else None)
        fields = {name: [getattr(choice, name) for choice in choices] for name in ("probability", "holdout")}
        if world.page:
            fields["page_slot"] = [choice.slot for choice in choices]
        ads, clicked = [ADS.index(choice.ad) for choice in choices], site.random.random(len(choices)) < chances
        site.count(world.step_hours, ads, clicked, lists, visitor=visitor_hashes(people), **fields)
        was_flagged |= any(trouble.cause is Cause.SPLIT for trouble in site.troubles())
    return site, gain, was_flagged


class Judged(NamedTuple):
    lifts_held: bool
    gain_held: bool
    was_flagged: bool
    error: float  # Of the gain, as a share of the clicks.


def judged(world: Fleet, seed: int, old_menu: OldMenu | None = None) -> Judged:
    site, gain, was_flagged = play(world, seed, old_menu)
    result, lifts_held = site.result(), True
    if lifts := result.answers.lifts:
        for ad, (_, low, high) in lifts.by_ad.items():
            lifts_held &= low <= world.rates[ad] / world.rates[lifts.control] - 1 <= (np.inf if high is None else high)
    amount, low, high = result.answers.gain.estimate
    clicks = sum(row.clicks for row in result.campaign.ads.values())
    return Judged(lifts_held, bool(low <= gain <= high), was_flagged, (amount - gain) / clicks)
