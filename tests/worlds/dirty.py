"""Campaigns with bots, heavy users, quiet nights and wrong splits. Each event goes through a real shard."""

import csv
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from adbandit._serving import Serving
from consumer.admin.status.read import case_of
from consumer.config.campaigns_file import CampaignSpec
from consumer.decoding.eligible import ListBook
from consumer.journal.eligible_lists import EligibleLists
from consumer.journal.entry import Events, Listing, Section, source_name
from consumer.journal.hashing import ad_target, campaign_target
from consumer.journal.rows import Kind, joined, with_fields
from consumer.learner.commands.declare import Declare
from consumer.learner.commands.pause import Pause
from consumer.learner.outline import Outline
from consumer.learner.shard import Shard
from consumer.results.attention.lookout import Lookout
from consumer.results.overview import overviews
from consumer.results.weights.allowances import Moment
from consumer.results.weights.recommendation import decide
from policies.counts.history import NO_CLICK, History
from policies.counts.zone import HOUR_MS
from policies.inference.hazards.split import find_mismatches
from tests.support.data import DATA
from tests.worlds.weeks import MONDAY_MS, weekly

NAME, TOPIC, ADS = "summer", "00" * 16, ["A", "B", "C", "D"]
RATES = np.array([0.024, 0.02, 0.02, 0.02])
BOT = 0x7777_7777


class Site:
    """One campaign in a shard of its own."""

    def __init__(self, seed: int, **spec: Any) -> None:
        self.random, self.now_ms, self._read, self._records = np.random.default_rng([26, seed]), MONDAY_MS, 0, 0
        self.shard = Shard(Outline(0, 1))
        self.command(Declare(campaigns={NAME: CampaignSpec(**{"ads": ADS} | spec)}))
        self.campaign = self.shard.catalog.campaigns[NAME]
        self._targets = np.array([ad_target(NAME, ad) for ad in self.campaign.spec.ads], np.uint64)

    def command(self, command) -> None:
        command.apply(self.shard.outline, self.shard, self.now_ms)

    def recommendation(self) -> dict[str, Any]:
        return {"campaign": NAME} | decide(
            self.shard.counts, self.campaign, Moment(self.now_ms, self.now_ms)
        ).as_message()

    def weights(self) -> np.ndarray:
        weights = self.recommendation()["weights"]
        return np.array([weights.get(ad, 0) for ad in self.campaign.spec.ads])

    def count(self, hours: float, ads, clicked, eligible=None, **fields) -> None:
        """The impressions are spread over so many hours from now, and clicked at once."""
        lists, length_ms = None, round(hours * HOUR_MS)
        if eligible and any(eligible):
            fields["eligible"] = (book := ListBook()).hashes(eligible)
            lists = EligibleLists.used_by(fields["eligible"], book.lists)
        shown = np.zeros(len(ads), with_fields(fields))
        shown["key"], shown["target"] = self.random.integers(1, 2**63, len(ads)), self._targets[ads]
        shown["time"] = self.now_ms + self.random.integers(0, length_ms, len(ads))
        for name, values in fields.items():
            shown[name] = values
        clicks = np.zeros(np.count_nonzero(clicked), shown.dtype)
        clicks["key"], clicks["time"] = shown["key"][clicked], shown["time"][clicked]
        clicks["target"], clicks["kind"] = campaign_target(NAME), Kind.CLICK
        rows = joined([shown, clicks])
        rows["offset"] = self._read + np.arange(len(rows))
        self.now_ms, self._read, self._records = self.now_ms + length_ms, self._read + len(rows), self._records + 1
        section = Section(source_name(TOPIC, 0), len(rows), self._read, self.now_ms)
        events = Events(rows, [section], Listing(self.now_ms, {TOPIC: 1}), lists=lists)
        self.shard.learn(self._records, self.now_ms, events)

    def count_strangers(self, hours: float, count: int, weights, rates, shown=lambda ads: ads) -> None:
        """Nobody has come before. `shown` may replace the ads that were drawn, whose probabilities are logged."""
        drawn = self.random.choice(len(weights), count, p=weights)
        ads, visitors = shown(drawn), visitor_hashes(self._read + np.arange(count))
        clicked = self.random.random(count) < np.array(rates)[ads]
        self.count(hours, ads, clicked, visitor=visitors, probability=np.array(weights)[drawn])

    def result(self):
        return case_of(self.shard, self.campaign, self.now_ms).result()

    def troubles(self):
        return Lookout(self.shard).troubles(overviews(self.shard)[0])


def visitor_hashes(people) -> np.ndarray:
    return ((np.asarray(people, np.uint64) + 1) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)) | 0x10001


class People:
    """Some come far more often than others, and each keeps their ad for as long as the weights allow."""

    def __init__(self, random, count: int, activity_spread: float, appetite_spread: float = 0) -> None:
        self._random, self._edges = random, random.lognormal(0, activity_spread, count).cumsum()
        self._clocks = random.exponential(size=(count, len(ADS)))
        self.appetites = random.lognormal(-(appetite_spread**2) / 2, appetite_spread, count)

    def come(self, count: int) -> np.ndarray:
        return self._edges.searchsorted(self._random.random(count) * self._edges[-1])

    def ads_of(self, who, weights) -> np.ndarray:
        return (self._clocks[who] / (weights + 1e-300)).argmin(axis=1)


class Bot(NamedTuple):
    impressions: int  # In each step while it runs.
    clicks: int
    ad: int | None = None  # By default, one that is drawn by the weights.
    hours: tuple[float, float] = (84, 86)


class Outcome(NamedTuple):
    regret: float
    winner: str | None
    left_out: float  # The share of the people's impressions that is not learned from, if there is no bot.


def with_bot(policy: str, bot: Bot | None, spread: float, seed: int, days: int = 14, ids: bool = True) -> Outcome:
    """50,000 impressions a day. Without a `spread`, nobody comes twice."""
    site, regret = Site(seed, policy=policy), 0.0
    people = People(site.random, 50_000, spread) if spread else None
    for hour in range(0, 24 * days, 2):
        weights, who = site.weights(), people.come(4167) if people else 4167 * hour + np.arange(4167)
        ads = people.ads_of(who, weights) if people else site.random.choice(len(ADS), len(who), p=weights)
        clicked, visitors = site.random.random(len(who)) < RATES[ads], visitor_hashes(who)
        regret += float((RATES.max() - RATES[ads]).sum())
        if bot and bot.hours[0] <= hour < bot.hours[1]:
            ad = site.random.choice(len(ADS), p=weights) if bot.ad is None else bot.ad
            ads, visitors = np.append(ads, [ad] * bot.impressions), np.append(visitors, [BOT] * bot.impressions)
            clicked = np.append(clicked, np.arange(bot.impressions) < bot.clicks)
        # In records of a usual size. Hashes of 16 bits tell the groups apart, but not the people.
        for at in np.array_split(site.random.permutation(len(ads)), 2):
            site.count(1, ads[at], clicked[at], visitor=visitors[at].astype(np.uint32) & (2**32 - 1 if ids else 0xFFFF))
    result = site.result()
    surplus = sum(counts.impressions for counts in result.apart.surplus.values())
    return Outcome(regret, result.answers.finding.winner, surplus / (4167 * 12 * days))


def office_hours(hour: float) -> float:
    """Nothing at night or at the weekend. The campaign starts with a working day."""
    return 5 * float(np.sin(np.pi * (hour % 24 + 0.5) / 10)) * (hour % 24 < 10 and hour // 24 % 7 < 5)


def day_and_night(hour: float) -> float:
    return float(np.exp(1.2 * np.sin(2 * np.pi * hour / 24))) * (0.6 if hour // 24 % 7 > 4 else 1)


def daily_mail(hour: float) -> float:
    return 10 * float(np.exp(-(hour % 24) / 2))


@dataclass(frozen=True)
class Served:
    """A campaign that is served by the client's own draws, which log their probabilities."""

    spec: dict[str, Any] = field(default_factory=dict)
    keys: bool = False
    eligible: bool = False
    page: int = 0
    pauses: bool = False
    digits: int = 17  # To which the probability is rounded.
    traffic: Callable[[float], float] = day_and_night
    per_hour: int = 120
    days: float = 4
    step_hours: float = 1
    lost: Callable[[float, str], float] = lambda hour, ad: 0  # The share of an ad's impressions that is never logged.


CAPS = {"limits": {"A": {"max_weight": 0.3}, "B": {"max_weight": 0.2}}}
HEALTHY = {
    **{policy: Served({"policy": policy}) for policy in ("adaptive", "thompson", "ucb", "uniform", "prove")},
    "keys": Served(keys=True),
    "keys, even split": Served({"policy": "uniform"}, keys=True),
    "eligible": Served(keys=True, eligible=True),
    "pages": Served(keys=True, page=3),
    "caps": Served(CAPS | {"holdout": 0.1}, eligible=True),
    "all of these": Served(CAPS | {"holdout": 0.1}, keys=True, eligible=True, page=2, pauses=True),
    "two digits": Served(digits=2, per_hour=1000),
    "thin": Served(keys=True, per_hour=2, days=28, step_hours=2),
    "a daily e-mail": Served(traffic=daily_mail, days=14, per_hour=40),
    "office hours": Served(traffic=office_hours, days=21, per_hour=40),
}


def serve(world: Served, seed: int) -> Iterator[Site]:
    """Yields after every step."""
    site = Site(seed, **world.spec)
    random, people = site.random, People(site.random, 30 * world.per_hour, 1.2, 0.5)
    for step in range(round(24 * world.days / world.step_hours)):
        hour, drawn = step * world.step_hours, []
        if world.pauses and random.random() < 0.1:
            site.command(Pause(campaign=NAME, ad="D", paused="D" not in site.campaign.paused_ads))
        everyone = Serving(site.recommendation()).menu()
        for person in people.come(random.poisson(world.per_hour * world.step_hours * world.traffic(hour))).tolist():
            menu = everyone
            if world.eligible:
                menu = menu.among([ad for place, ad in enumerate(ADS) if (person + 1) >> place & 1] or ADS)
            key = f"{seed}/{person if world.keys else random.integers(2**62)}"
            choices = menu.many(world.page, key) if world.page else filter(None, [menu.one(key)])
            listed = list(menu.ads) if menu.is_narrowed else None
            drawn += [(person, each, listed) for each in choices if random.random() >= world.lost(hour, each.ad)]
        who = np.array([person for person, *_ in drawn], np.int64)
        ads = np.array([ADS.index(choice.ad) for _, choice, _ in drawn], np.int64)
        fields = {
            "probability": [round(choice.probability, world.digits) for _, choice, _ in drawn],
            "holdout": [choice.holdout for _, choice, _ in drawn],
        }
        if world.keys:
            fields["visitor"] = visitor_hashes(who)
        if world.page:
            fields["page_slot"] = [choice.slot for _, choice, _ in drawn]
        clicked = random.random(len(ads)) < 2 * RATES[ads] * weekly(hour) * people.appetites[who]
        site.count(world.step_hours, ads, clicked, [listed for *_, listed in drawn], **fields)
        yield site


def flags(world: Served, seed: int) -> tuple[set[str], float]:
    """Whatever ever needed attention, with a look after every step, and the share of the looks at which any did."""
    looks = [{trouble.cause.value for trouble in site.troubles()} for site in serve(world, seed)]
    return set().union(*looks), float(np.mean(list(map(bool, looks))))


def upworthy_impressions(name: str) -> list[list[int]]:
    """By test and headline."""
    by_test = defaultdict(list)
    with (DATA / name).open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            by_test[row["test"]].append(int(row["impressions"]))
    return list(by_test.values())


def flagged_as_even_split(seed: int, impressions: list[int], looks: int = 20) -> list[bool]:
    """At each look, while the impressions come in a random order."""
    history, found, ads = History(), [], np.arange(len(impressions))
    history.widen(len(ads))
    for look, shown in enumerate(np.random.default_rng(seed).multinomial(impressions, [1 / looks] * looks).T):
        times_ms, chances = 0 * ads + MONDAY_MS + look * 180_000, np.full(len(ads), 1 / len(ads), np.float32)
        history.add(ads, times_ms, 0 * ads + NO_CLICK, shown, chances=chances)
        found.append(any(mismatch.end_ms is None for mismatch in find_mismatches(history)))
    return found
