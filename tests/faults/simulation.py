"""Real workers on the in-memory broker, under seeded faults, against the oracle.

    python -m tests.faults.simulation --histories 10000
    python -m tests.faults.simulation --seed 1234        # one history again

Every call that a worker makes to the broker is a point where it may crash, get an error, or stall while the
others go on. Meanwhile an operator makes mistakes and takes them back, deletes campaigns and uses their names
again, and changes the shard count.
"""

import argparse
import gc
import heapq
import logging
import random
import sys
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import asdict, replace

import numpy as np

from adbandit._errors import AdbanditError, Unavailable
from adbandit._kafka.api import Batch, Partition, TopicPlan
from consumer.admin.reshard import reshard
from consumer.clock import iso_time
from consumer.config.event_format import EventFormat
from consumer.intake.common_values import LEAST_VISITORS
from consumer.journal import record
from consumer.journal.header import Header, address_of
from consumer.learner import reader
from consumer.learner.counts import packed_history
from consumer.learner.join import carrying
from consumer.learner.outline import Outline
from consumer.learner.progress.steady_clock import LONGEST_STEP_MS, PATIENCE
from consumer.learner.shard import Shard
from consumer.learner.tables.id_store import FIRSTS
from consumer.results.report import campaign_ledgers
from consumer.results.weights.allowances import Moment
from consumer.results.weights.recommendation import decide
from consumer.worker.loop import Worker
from consumer.worker.schedule import WEIGHTS_SECONDS
from producer_sim.brokers.memory import MemoryCluster
from tests.support import oracle
from tests.support.rigs import ManualClock, MemoryApp, WrongClock, click, impression
from tests.support.state import nonzero_tables

WINDOW_MS, GRACE_MS = 30_000, 10_000
CAMPAIGNS = {"c0": ["a", "b"], "c1": ["a", "b", "c"], "c2": ["z"]}
# Its events come after their ids may have been forgotten. The oracle cannot know those counts, but they must
# still be the same function of the journal on every worker.
STRAGGLERS = "stragglers"
# These come and go, and the first is older than the lasting ones, whose numbers change when it goes. A name counts
# only what was sent in its present life.
FLEETING = ["f0", "f1", "f2"]
CAP = 8
LIMITS = {"a": {"max_impressions": CAP}, "b": {"max_daily_impressions": CAP}}  # Of c1. Its day has hours to run.


class BusyClock(ManualClock):
    """Every look at it takes time, so that weights run out of their budget and wait for the next step."""

    looks = 0

    def monotonic(self):
        self.looks += 1
        return super().monotonic() + self.looks * 2 * WEIGHTS_SECONDS


class Crash(BaseException):
    pass


class Broker(MemoryCluster):
    def __init__(self, random):
        super().__init__(random.choice([ManualClock, BusyClock])())
        self.random = random
        self.archive = defaultdict(list)  # The journal, never trimmed.

    def leaderless(self, partition):
        return partition.number in self.topics[partition.topic].leaderless

    def set_leaderless(self, partitions):
        for name, topic in self.topics.items():
            self.topics[name] = replace(topic, leaderless=frozenset(p.number for p in partitions if p.topic == name))

    def end_offsets(self, partitions):
        if any(map(self.leaderless, partitions)):
            raise Unavailable("A partition has no leader.")
        return super().end_offsets(partitions)

    def poll_limit(self, partition):
        return 0 if self.leaderless(partition) else self.random.choice([1, 2, 5, 50, 1000])

    def append(self, topic, value, key, partition):
        if topic.endswith(".journal"):
            self.archive[partition].append(value)
        return super().append(topic, value, key, partition)

    def compact(self):
        for partition, log in self.logs.items():
            if self.configs(partition.topic)["cleanup.policy"] == "compact":
                latest = {each[2]: each for each in log.records}
                log.records = sorted(each for each in latest.values() if each[3] is not None)


class Unreliable:
    """Stands between one worker and a broker object."""

    def __init__(self, world, process, target):
        self._world, self._process, self._target = world, process, target

    def __getattr__(self, name):
        attribute = getattr(self._target, name)
        if not callable(attribute) or name in ("close", "take_assignment", "seek", "pause", "resume"):
            return attribute

        def call(*arguments, **options):
            self._world.disturb(self._process)
            if name == "writer":
                return Sender(self._world, self._process)
            result = attribute(*arguments, **options)
            if name == "join":
                self._process.member = result
            return Unreliable(self._world, self._process, result) if name in ("join", "reader") else result

        return call


class Sender:
    """A send may fail while later ones land, and one reported as failed may land at any later time."""

    def __init__(self, world, process):
        self._world, self._process, self._failed, self._offsets = world, process, False, {}

    def send(self, topic, value, key=None, partition=None):
        world = self._world
        world.disturb(self._process)
        if world.broker.leaderless(Partition(topic, partition or 0)):
            self._failed = True
        elif world.chance(world.fault_rate):
            self._failed = True
            world.faults["failed send"] += 1
            if world.chance(0.6):
                world.in_flight.append((topic, value, key, partition))
        else:
            self._offsets |= world.broker.append(topic, value, key, partition)

    def flush(self):
        self._world.disturb(self._process)
        if self._failed:
            self._failed = False
            raise Unavailable("A send failed.")
        offsets, self._offsets = self._offsets, {}
        return offsets

    def close(self):
        pass


class Process:
    member = worker = None
    stalled = False

    def __init__(self, world):
        wrong, other_mapping = world.chance(0.1), world.chance(0.1)
        world.faults.update(["wrong clock"] * wrong + ["other mapping"] * other_mapping)
        self.clock = WrongClock(world.clock, world.random.choice([86_400, -86_400]) * wrong)
        self.changes = {"impressions": EventFormat(visitor="user")} if other_mapping else {}


class World:
    holding_input = False  # Events that reach Kafka while their campaign is pruned would not count.

    def __init__(self, seed):
        self.random = draw = random.Random(seed)
        self.broker = Broker(draw)
        self.nameless = [kind for kind in ("clicks", "conversions") if draw.random() < 0.3]
        self.buying = draw.random() < 0.5
        read = ["clicks", *["conversions"] * self.buying]
        self.app = MemoryApp(
            self.broker,
            conversions_topic="conversions" if self.buying else None,
            **{kind: EventFormat(campaign=[]) for kind in self.nameless if kind in read},
            shards=draw.randint(1, 3),
            snapshot_interval_seconds=draw.choice([2, 15]),
            linger_seconds=draw.choice([0, 0.2]),
        )
        self.clock, self.fault_rate = self.broker.clock, 0
        self.processes, self.in_flight, self.due = [], [], []
        self.sent, self.visitors, self.stragglers = [[], [], []], 0, 0
        self.with_stragglers = draw.random() < 0.5
        self.observed, self.faults = set(), Counter(nameless=len(self.nameless), conversions=int(self.buying))
        self.mistakes, self.rolled_back = [], set()  # The campaigns that await an undo, and all that ever did.
        for topic in self.app.settings.input_topics:
            self.broker.create(TopicPlan(topic, draw.randint(1, 3), 1, {}))
        self.with_context = draw.random() < 0.5
        self.faults["context"] += self.with_context
        learning = {"c0": {"policy": "adaptive", "context": ["device", "size"] * self.with_context}}
        learning["c0"]["reward"] = "revenue" if self.buying else "clicks"
        learning["c1"] = {"limits": LIMITS, "timezone": "Asia/Kolkata"}
        learning["c2"] = oracle.selling(WINDOW_MS, views=False)
        windows = {"window_seconds": WINDOW_MS // 1000} | oracle.selling(WINDOW_MS)
        self.shoppers = oracle.Shoppers(draw, CAMPAIGNS, WINDOW_MS) if self.buying and draw.random() < 0.7 else None
        self.faults["customers"] += bool(self.shoppers)
        self.lives, self.fleeting_events, self.ended = {}, 0, []  # By name: its ads, and the events of this life.
        self.fleeting = ({"context": ["device"]} if self.with_context else {"policy": "ucb"}) | windows
        self.begin_life(FLEETING[0])
        self.app.apply(
            {
                name: {"ads": ads, "policy": "ucb"} | windows | learning.get(name, {})
                for name, ads in (CAMPAIGNS | {STRAGGLERS: ["A"]}).items()
            },
            grace_seconds=GRACE_MS // 1000,
        )
        if draw.random() < 0.5:  # The other campaigns' ids are then carried past those of the stragglers.
            end = {"ends": iso_time(self.clock.ms + 200_000), "after_end": "leader"}
            self.app.apply({STRAGGLERS: {"ads": ["A"], "window_seconds": 1, "policy": "ucb"} | end})

    def chance(self, probability):
        return self.random.random() < probability

    def produce(self):
        now = self.clock.ms
        for _ in range(self.random.randint(1, 6)):
            self.visitors += 1
            for kind, value in oracle.visit(self.random, self.visitors, CAMPAIGNS, now, WINDOW_MS, self.buying):
                self.sent[kind].append(value)
                self.schedule(self.random.choice([0, 0, 3000, WINDOW_MS + GRACE_MS]), kind, value)
            for time_ms, kind, value in self.shoppers.visit(now) if self.shoppers else ():
                self.sent[kind].append(value)
                self.schedule(time_ms - now + self.random.choice([0, 0, 3000, GRACE_MS]), kind, value)
        if self.with_stragglers:
            shown = impression(-self.visitors, campaign=STRAGGLERS, timestamp=now)
            self.schedule(0, False, shown)
            self.schedule(self.random.randint(35_000, 70_000), False, shown)
            self.schedule(self.random.randint(35_000, 70_000), True, click(-self.visitors, STRAGGLERS, timestamp=now))
            self.stragglers += 3
        self.produce_fleeting()
        self.pass_time(0)

    def produce_fleeting(self):
        """A life's events are all sent before it ends, but the clicks and orders among them may come once more."""
        for name, (ads, sent) in self.lives.items():
            self.visitors += 1
            visit = oracle.visit(self.random, self.visitors, {name: ads}, self.clock.ms, WINDOW_MS, self.buying)
            for kind, value in visit:
                if value not in oracle.GARBAGE and b'"unknown"' not in value:
                    sent[kind].append(value)
                    self.schedule(0, kind, value)
                    self.fleeting_events += 1
        if self.ended:
            self.schedule(0, *self.ended.pop(self.random.randrange(len(self.ended))))
            self.fleeting_events += 1

    def begin_life(self, name):
        ads = self.random.choice([["a", "b"], ["b", "x"], ["y"]])
        self.app.apply({name: {"ads": ads} | self.fleeting})
        self.lives[name] = ads, [[], [], []]

    def come_or_go(self):
        name = self.random.choice(FLEETING)
        if any(topic.leaderless for topic in self.broker.topics.values()) or self.holding_input:
            return
        if name not in self.lives:
            self.begin_life(name)
            return
        self.pass_time(0)  # Events that were held during a prune would count for the name's next life.
        self.app.apply({n: c.definition for n, c in self.app.export().campaigns.items() if n != name}, prune=True)
        self.app.command("delete", [name])
        _, sent = self.lives.pop(name)
        self.ended += [(kind, value) for kind in (1, 2) for value in sent[kind]]
        self.faults["delete"] += 1
        if self.chance(0.5):
            self.faults["name used again"] += 1
            self.begin_life(name)

    def schedule(self, delay_ms, kind, value):
        heapq.heappush(self.due, (self.clock.ms + delay_ms, self.random.random(), kind, value))

    def pass_time(self, ms):
        if self.holding_input:
            return
        until = self.clock.ms + ms
        while self.due and self.due[0][0] <= until:
            time, _, kind, value = heapq.heappop(self.due)
            self.clock.ms = max(self.clock.ms, time)
            topic = self.broker.topics[self.app.settings.input_topics[kind]]
            self.broker.append(topic.name, value, None, self.random.randrange(topic.size))
        self.clock.ms = until

    def disturb(self, process):
        if not self.chance(self.fault_rate):
            return
        fault = self.random.choice(["crash", "error", "stall"])
        self.faults[fault] += 1
        if fault == "crash":
            raise Crash
        if fault == "error":
            raise Unavailable("The broker is down.")
        if sum(each.stalled for each in self.processes) < 2:
            process.stalled = True
            if process.member and self.chance(0.8):
                process.member.close()  # The session times out.
            for _ in range(self.random.randint(5, 40)):
                self.act()
            process.stalled = False

    def run(self, process, action):
        try:
            action()
        except Unavailable:
            pass
        except Crash:
            self.processes.remove(process)  # Its membership stays until its session times out.
        self.pass_time(0)

    def step(self, process):
        def action():
            view = Unreliable(self, process, self.broker)
            process.worker = process.worker or Worker(
                view, self.app.settings.model_copy(update=process.changes), process.clock
            )
            process.worker.step()
            assert not process.worker.faults.policy_failures, "a policy failed"
            for each in process.worker.shards.owned.values():
                if each.shard and each.shard.whole and self.chance(0.15):
                    self.observed.add((each.shard.number, each.shard.outline.offset, fingerprint(each.shard)))

        self.run(process, action)

    def expire_sessions(self):
        alive = [process.member for process in self.processes]
        for member in list(self.broker.members["adbandit"]):
            if member not in alive:
                member.close()

    def act(self):
        awake = [process for process in self.processes if not process.stalled]
        [action] = self.random.choices(
            ["step", "produce", "time", "start", "stop", "expire", "land", "compact", "leaders"],
            [55, 12, 18, 2, 1, 6, 4, 2, 1.5],
        )
        if not awake or (action == "start" and len(self.processes) < 4):
            self.processes.append(Process(self))
        elif action == "step":
            self.step(self.random.choice(awake))
        elif action == "produce":
            self.produce()
        elif action == "time":
            self.pass_time(self.random.choice([300, 1500, 6000, 6000, 6000, 60_000]))
        elif action == "stop" and (process := self.random.choice(awake)).worker:
            self.processes.remove(process)
            with suppress(Crash):
                process.worker.stop()
        elif action == "expire":
            self.expire_sessions()
        elif action == "land" and self.in_flight:
            self.broker.append(*self.in_flight.pop(self.random.randrange(len(self.in_flight))))
        elif action == "compact":
            self.broker.compact()
        elif action == "leaders":
            self.faults["lost leader"] += (lost := self.random.choice([0, 0, 1, 2]))
            self.broker.set_leaderless(self.random.sample(sorted(self.broker.logs), lost))

    def operate(self):
        """Each of these leaves the counts as they would have been, once it is undone."""
        if any(topic.leaderless for topic in self.broker.topics.values()):
            return
        app, name = self.app, self.random.choice(sorted(CAMPAIGNS))
        action = self.random.choice(["reset", "import", "exclude", "undo", "undo", "prune", "reshard"])
        self.faults[action] += 1
        if action == "undo" or len(self.mistakes) > 2:
            self.undo(1)
        elif action == "prune":
            others = {n: c.definition for n, c in app.export().campaigns.items() if n != name}
            app.apply(others | {"passing": {"ads": []}}, prune=True)
            app.apply(others, prune=True)
            app.command("delete", ["passing"])
            self.holding_input = True
            for process in self.processes * 3:
                if process in self.processes:
                    self.step(process)
            self.holding_input = False
            self.broker.set_leaderless([])
            app.command("undo", name)
        elif action == "reshard":
            self.reshard()
        elif action == "exclude":
            if app.exclude(name, "2026-05-28", "2026-05-29").ends:
                self.mistakes.append(name)
                self.rolled_back.add(name)
        else:
            app.command("reset", name) if action == "reset" else self.import_again(name)
            self.mistakes.append(name)
            self.rolled_back.add(name)

    def import_again(self, name):
        file = self.app.export()
        try:
            self.app.import_(file, overwrite=True, only=[name])
        except AdbanditError as error:  # An input that has never had a leader is not in the file.
            if "If none of its events has been counted" not in str(error):
                raise
            self.faults["unread input"] += 1
            self.app.import_(file, overwrite=True, only=[name], resume_from="earliest")

    def undo(self, most):
        for _ in range(min(most, len(self.mistakes))):
            self.app.command("undo", self.mistakes.pop())

    def reshard(self):
        self.undo(len(self.mistakes))
        self.processes.clear()
        self.expire_sessions()
        self.land_everything()
        self.check_states()
        before, count = self.broker.topics["adbandit.journal"].size, self.random.randint(1, 3)
        archive, observed = self.broker.archive, self.observed
        if count != before:
            self.broker.archive, self.observed = defaultdict(list), set()
        try:
            reshard(self.broker, self.app.settings, count, self.clock)
        except AdbanditError as error:
            if "A shard is far behind" not in str(error):
                raise
            self.faults["refused reshard"] += 1
            self.broker.archive, self.observed = archive, observed
            return
        self.app.settings = self.app.settings.model_copy(update={"shards": count})

    def land_everything(self):
        while self.in_flight:
            self.broker.append(*self.in_flight.pop(0))

    def settle(self):
        self.fault_rate = 0
        self.broker.set_leaderless([])
        self.broker.poll_limit = lambda partition: 1000
        self.undo(len(self.mistakes))
        self.processes = self.processes or [Process(self)]
        for process in self.processes:
            process.clock.off_by_seconds = 0
            if process.changes:
                process.changes, process.worker, process.member = {}, None, None
        self.expire_sessions()
        self.land_everything()
        # A shard's clock needs a dozen records to get over a stamp from the future.
        recovery = [6_000] * PATIENCE if self.faults["wrong clock"] else []
        recovery += [LONGEST_STEP_MS // 2] * 2  # The ids in a record that landed late are kept this much longer.
        self.name_every_value()
        tombstones = [31_000] * 4  # For a leftover to be found, fall quiet, and go.
        waits = [80_000, *recovery, *tombstones, 6_000, 6_000, WINDOW_MS + GRACE_MS + 6_000]
        for number, wait_ms in enumerate(waits):
            self.pass_time(wait_ms)
            for _ in range(8 if number in (0, 1, len(waits) - 1) else 2):
                self.pass_time(300)
                for process in self.processes:
                    self.step(process)

    def name_every_value(self):
        """Until one worker has seen enough visitors share a value, its segment is counted but not shown."""
        for number in range(4 * LEAST_VISITORS if self.with_context else 0):
            context = {"device": ["mobile", "desktop", True][number % 3], "size": number % 4}
            self.sent[0].append(impression(f"last {number}", "a", "c0", timestamp=self.clock.ms, context=context))
            self.broker.append("impressions", self.sent[0][-1], None, 0)

    def check(self):
        status = self.app.status()
        segments, sales, absences = {}, {}, Counter()
        counts, ledger = oracle.expected(
            *self.sent[:2], CAMPAIGNS, WINDOW_MS, self.nameless, self.sent[2], segments, sales, absences
        )
        for name, (ads, sent) in self.lives.items():
            counts |= oracle.expected(*sent[:2], {name: ads}, WINDOW_MS, self.nameless, sent[2], sales=sales)[0]
        assert oracle.sales_in(status, self.app) == sales, "the sales differ from the oracle's"
        actual = oracle.counts_in(status)
        del actual[STRAGGLERS, "A"]
        assert actual == counts, "the counts differ from the oracle's"
        self.check_tables(status, segments if self.with_context else {}, absences)
        self.check_end(status["campaigns"][STRAGGLERS])
        self.check_caps(status["campaigns"]["c1"]["ads"], counts)
        extra = {
            outcome: count - ledger[outcome] for outcome, count in (dict.fromkeys(ledger, 0) | status["ledger"]).items()
        }
        assert extra.pop("read") == self.stragglers + self.fleeting_events == sum(extra.values()), (
            "the ledger does not balance"
        )
        if self.rolled_back:  # A second click on an impression from before a reset is late, and stays so.
            extra["late"] += extra.pop("duplicate") + extra.pop("other_currency", 0)
        assert min(extra.values()) >= 0, "the ledger differs from the oracle's"
        assert extra["invalid"] == extra["waiting"] == 0, "the ledger differs"
        assert extra["undeclared"] <= self.fleeting_events * bool(self.faults["delete"]), "the ledger differs"
        letters = {(each["topic"], each["partition"], each["offset"]) for each in self.app.records("dead-letters")}
        # Letters that waited for their topic to get a leader are not written after a reshard.
        excused = self.faults["reshard"] and self.faults["lost leader"]
        assert excused or len(letters) == ledger["invalid"], "dead letters are missing"
        self.check_recommendations(status)
        assert not any(len(shard.join.impressions) for shard in self.check_states()), "ids were not forgotten"

    def check_tables(self, status, segments, absences):
        """A heavy visitor's surplus is only in the totals, and the oracle does not know which events that is."""
        found_segments = oracle.segments_in(status)
        for name in CAMPAIGNS:
            if any(any(row["surplus"].values()) for row in status["campaigns"][name]["ads"].values()):
                continue
            found = {(name, *key): n for key, n in oracle.absences_in(self.app.case(name)).items()}
            assert found == of_campaign(name, absences), "the counts by missing ad differ from the oracle's"
            if name == "c0":
                assert of_campaign(name, found_segments) == of_campaign(name, segments), "the segments differ"

    def check_end(self, campaign):
        told = self.app.recommendation(STRAGGLERS)
        assert told.get("ended", False) == campaign["ended"] == bool(campaign["ends"]), "an end was missed"
        assert told.get("final", False) == campaign["final"], "a final result was not published"
        self.faults["final result"] += campaign["final"]

    def check_caps(self, ads, counts):
        reached = counts["c1", "a"][0] >= CAP
        self.faults["cap reached"] += reached
        assert (ads["a"]["not_shown"] == "max_impressions") == reached, "a cap is not exact"
        if not self.faults["wrong clock"]:  # One can put an event on the day before.
            assert ("a" not in self.app.recommendation("c1")["weights"]) == reached, "a cap is not served"
            assert ads["b"]["limits"]["impressions_today"] == counts["c1", "b"][0], "a daily cap is not exact"

    def check_recommendations(self, status):
        published = self.app.records("recommendations")
        assert self.app.published() == status["campaigns"].keys(), "the topic's campaigns are not those that exist"
        for name, campaign in status["campaigns"].items():
            own = [each for each in published if each["campaign"] == name]
            totals = [(r["impressions"], r["clicks"]) for r in sorted(own, key=lambda r: r["sequence"])]
            excused = name in {*self.rolled_back, *FLEETING} or (self.faults["reshard"] and self.faults["wrong clock"])
            assert excused or totals == sorted(totals), "a higher sequence carries older state"
            rows = [*campaign["ads"].values(), *(row["after_end"] for row in campaign["ads"].values())]
            final = sum(row["impressions"] for row in rows), sum(row["clicks"] for row in rows)
            assert (own[-1]["impressions"], own[-1]["clicks"]) == final, "the last recommendation is stale"

    def check_states(self):
        """What a worker held at an offset must equal the journal played from its start, one by one."""
        shards = []
        for number, values in self.broker.archive.items():
            shard, states = Shard(Outline(number, self.app.settings.shards)), defaultdict(set)
            shard.outline.address = address_of(self.broker.topics["adbandit.journal"].id)
            for _, offset, state in (each for each in self.observed if each[0] == number):
                states[offset].add(state)
            for offset, value in enumerate(values):
                reader.feed(shard, Batch(Partition("journal", number), [offset], [0], [None], [value]))
                if shard.outline.offset in states:
                    assert states[shard.outline.offset] == {fingerprint(shard)}, (
                        "state is not a function of the journal"
                    )
            shards.append(shard)
            self.faults["carried ids"] += sum(Header.of(value).type == record.IDS for value in values)
        return shards


def of_campaign(name, counts):
    return {key: own for key, own in counts.items() if key[0] == name}


def fingerprint(shard):
    stores = (shard.join.impressions, shard.join.clicks)
    ids = [store.ids[column].tobytes() for store in stores for column in ("key", "value", "flag")]
    moment = Moment(shard.watermarks.complete_until(), shard.watermarks.complete_until())
    decisions = [decide(shard.counts, campaign, moment).as_message() for campaign in shard.catalog.by_number]
    tags = shard.join.impressions.tags(slice(None))
    histories = list(map(shard.counts.history, shard.catalog.by_number))
    ids += [list(nonzero_tables(history).items()) for history in histories]
    codes = shard.join.valid_codes(np.arange(len(shard.join.impressions)))
    ids += [codes.tobytes() if codes is not None and codes.any() else b"", shard.counts.vocabulary.features]
    ids += [tags.tobytes() if tags is not None and tags.any() else b""]
    ids += [store.origin(name, np.arange(len(store))).tobytes() for store in stores for name in FIRSTS]
    ids += [shard.join.impressions.aliases(slice(None)).tobytes()]
    ids += [array.tobytes() for offers in shard.join.offers.values() for array in offers.save().arrays.values()]
    ids += [
        array.tobytes()
        for memo in shard.join.conversions.memos.values()
        for name, array in memo.save().arrays.items()
        if not name.startswith("code")
    ]
    books = (asdict(shard.join.ledger), campaign_ledgers(shard), shard.changes, shard.strays, shard.catalog.retired)
    return repr((ids, books, shard.watermarks, decisions, shard.outline.sequence))


def run_history(seed):
    """Returns the faults it injected."""
    logging.disable(logging.WARNING)
    usual, carrying.FREED_PER_CARRIED = carrying.FREED_PER_CARRIED, 0
    least_large = packed_history.LEAST_LARGE_BYTES
    if seed % 2:  # Its histories are small, and would otherwise seldom get records of their own.
        packed_history.LEAST_LARGE_BYTES = 0
    try:
        world = World(seed)
        world.fault_rate = world.random.choice([0.003, 0.01, 0.03])
        for _ in range(200):
            world.act()
            if world.chance(0.015):
                world.operate()
            if world.chance(0.02):
                world.come_or_go()
        world.settle()
        world.check()
    except Exception as error:
        raise AssertionError(f"{error} (python -m tests.faults.simulation --seed {seed})") from error
    finally:
        carrying.FREED_PER_CARRIED = usual
        packed_history.LEAST_LARGE_BYTES = least_large
        logging.disable(logging.NOTSET)
    return world.faults


def collect_less_often():
    """As the `adbandit` command does."""
    gc.freeze()
    gc.set_threshold(50_000, 10, 10)


def run_histories(seeds):
    """Runs them all, and then names every one that failed."""
    with ProcessPoolExecutor(initializer=collect_less_often) as pool:
        runs = [pool.submit(run_history, seed) for seed in seeds]
        failures = [str(run.exception()) for run in runs if run.exception()]
    assert not failures, "\n".join(failures)
    return sum((run.result() for run in runs), Counter())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--histories", type=int, default=10_000)
    parser.add_argument("--first", type=int, default=0, help="the seed to start from, to divide a long run")
    parser.add_argument("--seed", type=int)
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.histories)
    faults = run_histories(seeds) if options.seed is None else run_history(options.seed)
    sys.stdout.write(f"Every history matched the oracle. Faults: {dict(faults)}\n")
