import json
import re
from copy import deepcopy
from datetime import datetime
from unittest.mock import patch

import numpy as np
import pytest

from adbandit._errors import AdbanditError
from adbandit._kafka.api import TopicPlan
from consumer.admin.backup.export import Export
from consumer.config.campaigns_file import CampaignSpec
from consumer.journal import record
from consumer.journal.exported_campaign import ExportedCampaign
from policies.counts.left_out.sifted import SiftedHistory
from producer_sim.brokers.memory import MemoryCluster
from tests.support.rigs import MemoryApp, click, impression

NAMES = [f"campaign {n}" for n in range(8)]


@pytest.fixture
def old(memory):
    """Its shards have read to different offsets, as they have whenever a worker is busy or was killed."""
    memory.apply({name: {"ads": ["A", "B"]} for name in NAMES})
    for name in NAMES:
        memory.feed([impression(n, campaign=name) for n in range(3)], [click(0, name)], partition=0)
    memory.kill()
    return memory


def test_a_new_shard_count_counts_nothing_twice_and_misses_nothing(old):
    file = old.export()
    assert len(file.cuts) > 1
    old.send([impression(9, "B", name) for name in NAMES], [click(9, name) for name in NAMES], partition=0)
    new = MemoryApp(old.cluster, app_id="new", shards=3)
    assert "read past" not in new.import_(file).lines[-1]
    again = new.export()
    assert [again.cuts[c.cut] for c in again.campaigns.values()] == [file.cuts[c.cut] for c in file.campaigns.values()]
    new.step()
    assert [new.counts(name) for name in NAMES] == [{"A": (3, 1), "B": (1, 1)}] * 8


def test_an_import_overwrites_nothing_unasked(old):
    file = old.export()
    old.feed([impression(n, campaign=NAMES[0]) for n in range(10, 20)])
    with pytest.raises(AdbanditError, match=r"campaign 0, .* and 3 more.*--overwrite"):
        old.import_(file)
    assert old.counts(NAMES[0])["A"] == (13, 1)
    assert "read past" in old.import_(file, overwrite=True).lines[-2]
    old.feed([], [click(n, NAMES[0]) for n in range(10, 20)])
    assert old.counts(NAMES[0])["A"] == (3, 1)


@pytest.mark.heavy
def test_a_campaign_over_a_megabyte_comes_back_whole_or_not_at_all(memory):
    counts = np.random.default_rng(0).integers(10**9, size=(3000, 100)).tolist()
    history = a_history(
        starts=list(range(1, 101)), counts={f"ad {n}": (own, [0] * 100) for n, own in enumerate(counts)}
    )
    ads = {ad: {"impressions": sum(own)} for ad, (own, _) in history["counts"].items()}
    file = Export(
        campaigns={"summer": {"definition": {"ads": list(ads), "policy": "ucb"}, "ads": ads, "history": history}}
    )
    app = MemoryApp(memory.cluster, shards=1)
    app.import_(file)
    log = app.cluster.logs[app.partitions("adbandit.journal")[0]]
    assert sum(len(record[3]) for record in log.records) > 1_000_000 >= max(len(record[3]) for record in log.records)
    del log.records[-2:]  # Killed before its last piece.
    log.end -= 2
    app.feed([impression(1, "ad 0")])
    assert (app.export().campaigns, app.ledger()) == ({}, {})
    app.kill()
    app.import_(file)
    assert app.export().campaigns["summer"].history.counts == file.campaigns["summer"].history.counts
    app.step()
    assert app.ledger() == {"counted": 1}


def a_history(**fields):
    empty = ExportedCampaign.of(CampaignSpec(ads=[]), [], SiftedHistory()).history
    return empty.model_dump() | fields


def test_an_import_shows_what_it_would_change_and_keeps_to_the_campaigns_named(old):
    file = old.export()
    old.feed([impression(n, campaign=name) for n in range(10, 20) for name in NAMES])
    old.command("pause", NAMES[0], "B", True)
    preview = old.import_(file, overwrite=True, only=NAMES[:1], dry_run=True).lines
    assert preview[0] == "~ campaign 0: 13 impressions and 1 clicks -> 3 impressions and 1 clicks; paused: B"
    assert old.counts(NAMES[0])["A"] == (13, 1)
    assert old.import_(file, overwrite=True, only=NAMES[:1]).lines == preview
    old.step()
    assert [old.counts(name)["A"] for name in NAMES[:2]] == [(3, 1), (13, 1)]
    assert old.recommendation(NAMES[0])["weights"] == {"A": 1}
    with pytest.raises(AdbanditError, match="Did you mean 'campaign 0'"):
        old.import_(file, only=["campain 0"])


def mirror(source, target):
    for name in source.settings.input_topics:
        target.cluster.create(TopicPlan(name, source.cluster.topics[name].size, 1, {}))
        for partition in source.partitions(name):
            target.cluster.logs[partition] = deepcopy(source.cluster.logs[partition])


def test_mirrored_topics_are_refused_until_a_time_is_chosen(old):
    file, new = old.export(), MemoryApp(MemoryCluster(old.clock))
    old.clock.sleep(1)
    old.send([impression(9, "B", name) for name in NAMES])
    mirror(old, new)
    with pytest.raises(AdbanditError, match=r"If it is a mirror, add --resume-from (\S+)\. ") as refusal:
        new.import_(file)
    new.import_(file, resume_from=datetime.fromisoformat(re.search(r"from (2\S+)\. ", str(refusal.value))[1]))
    new.step()
    assert [new.counts(name) for name in NAMES] == [{"A": (3, 1), "B": (1, 0)}] * 8


def test_topics_that_are_mirrored_after_the_import_are_read_from_the_time_of_the_export(old):
    new = MemoryApp(MemoryCluster(old.clock))
    new.import_(old.export())
    old.clock.sleep(1)
    old.send([impression(9, "B", NAMES[0])])
    mirror(old, new)
    new.step()
    assert new.counts(NAMES[0]) == {"A": (3, 1), "B": (1, 0)}


@pytest.mark.parametrize(("damage", "clicks"), [("none", 4), ("garbled", 3), ("trimmed", 3), ("deleted", 0)])
def test_a_rebuild_keeps_the_ids_that_can_still_be_read(memory, damage, clicks):
    app = MemoryApp(memory.cluster, shards=1)
    app.apply()
    app.step()
    journal = app.cluster.logs[partition := app.partitions("adbandit.journal")[0]]
    app.feed([impression(1)])
    app.feed([impression(2), impression(3)], [click(4)])
    app.workers.pop().stop()
    place = next(at for at, each in enumerate(journal.records) if len(getattr(record.decode(each[3]).body, "rows", ())))
    if damage == "garbled":
        journal.records[place] = (*journal.records[place][:3], b"garbage")
    elif damage == "trimmed":
        app.cluster.trim(partition, journal.records[place][0] + 1)
    elif damage == "deleted":
        app.cluster.delete([partition.topic])
    file = app.export(from_snapshots=True)
    app.cluster.delete([partition.topic, "adbandit.snapshots"])
    app.import_(file)
    app.feed([impression(4)], [click(1), click(2), click(3)])
    assert app.counts()["A"] == (4, clicks)


def test_clients_follow_an_older_journal_that_is_put_back(memory):
    """It was begun earlier, and has fewer records."""
    apps = [MemoryApp(memory.cluster, app_id=name, recommendations_topic="adbandit.recommendations") for name in "ab"]
    sequences = []
    for app in (*apps, apps[0]):
        app.apply()
        app.step()
        app.wait(40)
        sequences.append(memory.recommendation()["sequence"])
        app.kill()
    assert sequences == sorted(sequences)


def test_export_and_import_as_commands(app, tmp_path):
    warm = {"definition": {"ads": ["A", "B"]}, "ads": {"A": {"impressions": 10, "clicks": 11}}}
    (file := tmp_path / "warm.json").write_text(json.dumps({"campaigns": {"summer": warm}}))
    assert "ads.A: there are more clicks than impressions" in app.run("import", file, code=1).stderr
    file.write_text(file.read_text().replace("11", "2"))
    app.run("import", file)
    app.send([impression(1)])
    worker = app.start()
    app.wait_until_read(1)
    worker.stop()
    app.run("export", file)
    assert "--overwrite" in app.run("import", file, code=1).stderr

    app.cluster.delete([app.settings.topic("journal"), app.settings.topic("snapshots")], "none")
    app.configure(shards=2)
    app.run("import", file)
    app.send([impression(2, "B")])
    app.start()
    app.wait_until_read(1)
    assert app.counts() == {"A": (11, 2), "B": (1, 0)}


def test_importing_one_campaign_brings_no_ids_of_another(memory):
    both = {"summer": {"ads": ["A"]}, "winter": {"ads": ["A"]}}
    memory.apply(both)
    memory.feed([impression(1), impression(1, campaign="winter")])
    new = MemoryApp(memory.cluster, app_id="new")
    new.apply({"winter": both["winter"]})
    new.import_(memory.export(), only=["summer"])
    new.feed([], [click(1), click(1, "winter")])
    assert (new.counts(), new.counts("winter")) == ({"A": (1, 1)}, {"A": (0, 0)})


def test_the_ids_of_one_import_are_not_left_under_the_counts_of_another(memory):
    memory.apply()
    memory.feed([impression(1)])
    older = memory.export()
    memory.feed([impression(2)])
    newer, new = memory.export(), MemoryApp(memory.cluster, app_id="new")
    for file in (older, newer, newer):
        new.import_(file, overwrite=True)
    with pytest.raises(AdbanditError, match="ids from an earlier import"):
        new.import_(older, overwrite=True)
    new.step()
    assert new.counts() == memory.counts()
    assert "ids are left out" in new.import_(older, overwrite=True).lines[-1]


def test_an_import_that_was_killed_among_its_ids_is_named_until_it_is_run_again(memory):
    memory.apply()
    memory.feed([impression(1)])
    file, new = memory.export(), MemoryApp(memory.cluster, app_id="new")
    with patch("consumer.admin.backup.import_.append_commands", side_effect=SystemExit), pytest.raises(SystemExit):
        new.import_(file)
    assert new.status()["incomplete_import"]
    with pytest.raises(AdbanditError, match=r"An import is incomplete.*--overwrite"):
        new.import_(file)
    new.import_(file, overwrite=True)
    new.feed([], [click(1)])
    assert (new.counts()["A"], new.status()["incomplete_import"]) == ((1, 1), False)


def test_counts_from_elsewhere_resume_where_they_are_told_to(memory):
    memory.step()
    memory.kill()
    memory.send([impression("in the file")])
    file = Export(campaigns={"summer": {"definition": {"ads": ["A"]}, "ads": {"A": {"impressions": 1}}}})
    memory.import_(file, resume_from="latest")
    memory.feed([impression("new")])
    assert memory.counts() == {"A": (2, 0)}
