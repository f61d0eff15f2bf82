"""The simulation passes, and fails once any of the first five exactness rules is taken out."""

import copy
from dataclasses import replace

import numpy as np
import pytest

from adbandit._errors import Unavailable
from consumer.intake import intake
from consumer.journal import record
from consumer.journal.entry import Events
from consumer.learner import reader
from consumer.learner.join.clicks import Join
from consumer.learner.outline import Outline
from consumer.learner.progress.watermarks import Watermarks
from consumer.learner.shard import Shard
from tests.faults.simulation import World, fingerprint, run_histories, run_history
from tests.support.rigs import impression

pytestmark = pytest.mark.heavy


@pytest.mark.parametrize("seeds", [range(30), pytest.param(range(30, 100), marks=pytest.mark.slow)], ids=len)
def test_histories_match_the_oracle(seeds):
    faults = run_histories(seeds)
    assert min(faults[kind] for kind in ("crash", "error", "stall", "failed send", "lost leader")) > len(seeds) / 3
    rarer = (
        "reset",
        "import",
        "undo",
        "prune",
        "reshard",
        "wrong clock",
        "other mapping",
        "carried ids",
        "nameless",
        "context",
        "conversions",
        "customers",
        "cap reached",
        "final result",
        "delete",
        "name used again",
    )
    assert min(faults[kind] for kind in rarer) >= len(seeds) / 30


def test_dead_letters_that_wait_for_a_leader_outlive_a_crash_before_the_first_commit(memory):
    memory.apply()
    letters = memory.cluster.topics["adbandit.dead-letters"]
    memory.cluster.topics[letters.name] = replace(letters, leaderless=frozenset({0}))
    memory.send([b"{"])
    while not memory.ledger():
        memory.step(1)
    memory.kill()
    memory.cluster.topics[letters.name] = letters
    memory.step()
    assert len(memory.records("dead-letters")) == 1


def count_resent_rows(patch):
    patch(Watermarks, "new_rows", lambda self, events: np.ones((2, len(events.rows)), bool))


def go_on_after_a_failed_send(patch):
    append = intake.Intake._append

    def careless(self, sources, counts):
        try:
            return append(self, sources, counts)
        except Unavailable:
            return []

    patch(intake.Intake, "_append", careless)


def send_marks_apart_from_their_events(patch):
    append = intake.Intake._append

    def marks_first(self, sources, counts):
        goals = {source: source.goal for source in sources if source.goal and source.read_to >= source.goal[1]}
        for source, (time, _) in goals.items():
            source.goal = time, 0
        return append(self, sources, [0] * len(sources)) + append(self, sources, counts)

    patch(intake.Intake, "_append", marks_first)


def forget_once_per_poll(patch):
    feed, expire = reader.feed, Join.expire

    def feed_then_forget(state, batch):
        feed(state, batch)
        if isinstance(state, Shard) and state.whole:
            expire(state.join, state.watermarks.steadily_complete_until())

    patch(Join, "expire", lambda self, time: None)
    patch(reader, "feed", feed_then_forget)


def restore_by_joining_the_stretch_again(patch):
    feed = reader.feed

    def rejoin(shard, batch):
        if not isinstance(shard, Shard):
            return feed(shard, batch)
        if not shard.whole and not hasattr(shard, "scratch"):
            shard.scratch, shard.stretch_end = Shard(Outline(shard.number, shard.outline.shards)), shard.outline.offset
            shard.scratch.catalog.load(copy.deepcopy(shard.catalog.save()))
            shard.scratch.counts.fit()
            shard.scratch.join.fit()
        for at, (offset, value) in enumerate(zip(batch.offsets, batch.values, strict=True)):
            if scratch := getattr(shard, "scratch", None):
                if offset < shard.stretch_end:
                    if isinstance((entry := record.decode(value)).body, Events):
                        scratch.learn(offset, entry.stamp, entry.body)
                else:
                    for own, rejoined in zip(shard.join.stores, scratch.join.stores, strict=True):
                        vars(own).update(vars(rejoined) | {"_catalog": shard.catalog})
                    shard.scratch = None
            feed(shard, type(batch)(batch.partition, *(column[at : at + 1] for column in batch[1:])))

    patch(reader, "feed", rejoin)


@pytest.mark.parametrize(
    ("take_out", "symptom"),
    [
        (count_resent_rows, "differ|balance"),
        (go_on_after_a_failed_send, "differ|balance"),
        (send_marks_apart_from_their_events, "differ"),
        (restore_by_joining_the_stretch_again, "differ|not a function of the journal"),
    ],
)
def test_the_simulation_fails_without_a_rule(monkeypatch, take_out, symptom):
    """Most histories show these."""
    take_out(monkeypatch.setattr)
    with pytest.raises(AssertionError, match=rf"({symptom}).*--seed \d+"):
        list(map(run_history, range(100)))


def a_repeat_that_comes_after_its_id_was_forgotten():
    """One worker meets it in a later poll than the forgetting. Its successor gets the whole journal in one."""
    world = World(seed=0)
    world.broker.poll_limit = lambda partition: 1000
    world.app.settings = world.app.settings.model_copy(update={"snapshot_interval_seconds": 3600})
    for _ in range(2):
        world.app.feed([impression(1, "a", "c1")])
        world.app.wait(60)
    world.app.kill()
    world.app.step()
    for shard in world.app.workers[0].shards.live:
        world.observed.add((shard.number, shard.outline.offset, fingerprint(shard)))
    world.check_states()


def test_the_simulation_fails_if_ids_are_forgotten_once_per_poll(monkeypatch):
    """Random histories seldom show this, so this one is built to."""
    a_repeat_that_comes_after_its_id_was_forgotten()
    forget_once_per_poll(monkeypatch.setattr)
    with pytest.raises(AssertionError, match="not a function of the journal"):
        a_repeat_that_comes_after_its_id_was_forgotten()
