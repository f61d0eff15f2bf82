from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from adbandit._errors import AdbanditError
from consumer.admin.campaigns import commands as campaigns
from consumer.admin.status import read as status
from consumer.config.campaigns_file import CampaignsFile, CampaignSpec
from consumer.storage import quick
from policies.serving.floors import with_floors
from policies.serving.registry import POLICIES
from tests.support.rigs import SUMMER, MemoryApp, click, impression


@pytest.fixture
def running(memory):
    memory.apply()
    memory.feed([impression(n, "AB"[n % 2]) for n in range(400)], [click(n) for n in range(0, 200, 2)])
    return memory


def pause(app, ad=None, paused=True, campaign="summer"):
    change = campaigns.pause(app.cluster, app.settings, campaign, ad, paused, app.clock)
    app.step(1)
    return change


def apply(app, declared, **options):
    change = campaigns.apply(app.cluster, app.settings, CampaignsFile(campaigns=declared), app.clock, **options)
    app.step()
    return change.lines


@pytest.mark.parametrize("policy", POLICIES)
def test_a_paused_ad_gets_nothing_and_apply_does_not_undo_it(running, policy):
    pause(running, "A")
    assert running.recommendation()["weights"] == {"B": 1}
    apply(running, {"summer": {"ads": ["B"]}})
    apply(running, {"winter": {"ads": []}}, prune=True)
    apply(running, {"summer": {"ads": ["A", "B"], "policy": policy, "min_weight": 0.1}})
    running.kill()
    running.feed([impression("late", "A")], [click(202)])
    assert running.recommendation()["weights"] == {"B": 1}
    pause(running, "A", paused=False)
    assert running.recommendation()["weights"]["A"] >= 0.5
    assert running.counts()["A"] == (201, 101)


def test_a_paused_campaign_has_nothing_to_show_also_after_an_import(running):
    pause(running)
    assert running.recommendation()["ad"] is None
    assert "campaign itself is still paused" in pause(running, "A", paused=False).lines[1]
    new = MemoryApp(running.cluster, app_id="new")
    new.import_(running.export())
    new.step()
    assert new.recommendation()["ad"] is None
    for each in (running, new):
        pause(each, paused=False)
    assert new.recommendation()["weights"] == running.recommendation()["weights"]


def test_pausing_something_unknown_suggests_a_name(running):
    with pytest.raises(AdbanditError, match="Did you mean 'summer'"):
        pause(running, campaign="sumer")
    with pytest.raises(AdbanditError, match="no ad 'C'"):
        pause(running, "C")


def test_apply_shows_what_changes_and_a_dry_run_changes_nothing(running):
    file = {"summer": {"ads": ["A", "C"], "window_seconds": 60}, "winter": {"ads": ["X"]}}
    lines = ["~ summer: adds C; removes B; window_seconds 3600 -> 60", "+ winter: 1 ads, policy adaptive"]
    assert apply(running, file, dry_run=True) == lines
    assert list(running.status()["campaigns"]) == ["summer"]
    assert apply(running, file) == lines
    assert apply(running, file) == apply(running, {}) == []
    assert apply(running, SUMMER, prune=True)[1].startswith("- winter")
    assert (running.recommendation("winter")["ad"], list(running.status()["campaigns"])) == (None, ["summer"])
    assert running.counts() == {"A": (200, 100), "B": (200, 0)}


def test_a_dry_run_creates_no_topics(memory):
    campaigns.apply(memory.cluster, memory.settings, CampaignsFile(campaigns=SUMMER), memory.clock, dry_run=True)
    assert not memory.cluster.topics


def test_it_says_whether_a_worker_has_acted(running):
    change = pause(running)
    assert "no worker has acted" in campaigns.report_on_workers(
        running.cluster, running.settings, change, running.clock
    )
    running.step()
    assert "A worker has acted" in campaigns.report_on_workers(running.cluster, running.settings, change, running.clock)
    running.kill()
    assert "No worker is running" in campaigns.report_on_workers(
        running.cluster, running.settings, change, running.clock
    )


def test_reset_forgets_the_bots_and_their_late_clicks(running):
    campaigns.reset(running.cluster, running.settings, "summer", running.clock)
    running.feed([impression(0), impression("new", "B")], [click(202), click("new")])
    assert running.counts() == {"A": (0, 0), "B": (1, 1)}
    assert 0.2 < running.recommendation()["weights"]["B"] < 0.8


def test_min_weight_holds_exactly(running):
    apply(running, {"summer": {"ads": ["A", "B"], "min_weight": {"B": 0.1234567}}})
    assert running.recommendation()["weights"] == {"A": 0.8765433, "B": 0.1234567}
    with pytest.raises(ValueError, match=r"add up to 1\.2"):
        CampaignSpec(ads=["A", "B"], min_weight=0.6)
    with pytest.raises(ValueError, match="'C', which is not in ads"):
        CampaignSpec(ads=["A"], min_weight={"C": 0.1})


@given(st.integers(0, 10**6), st.integers(1, 30), st.sampled_from([0, 0.3, 0.999, 1]))
def test_floors_hold_for_any_weights(seed, ads, total):
    random = np.random.default_rng(seed)
    floors = total * (random.dirichlet(np.ones(ads)) if seed % 2 else np.full(ads, 1 / ads))
    weights = with_floors(random.dirichlet(np.full(ads, 0.05)), floors)
    assert (weights >= floors).all()
    assert weights.sum() == pytest.approx(1, abs=1e-9)


def test_status_of_a_large_shard_uses_its_snapshot_and_says_how_old_that_is(running, monkeypatch):
    monkeypatch.setattr(status, "QUICK_IDS", 100)
    running.wait(61)
    running.wait(20)
    running.feed([impression("since")])
    pause(running, "B")
    quick = status.read_status(running.cluster, running.settings, running.clock).as_json()
    ads = quick["campaigns"]["summer"]["ads"]
    assert (ads["A"]["impressions"], ads["B"]["paused"]) == (200, True)
    assert quick["data_age_seconds"] >= 20 > running.status()["data_age_seconds"]
    assert running.counts()["A"] == (201, 100)


def test_a_command_about_one_campaign_does_not_replay_a_crowd_of_others(running, monkeypatch):
    running.wait(61)
    running.feed([impression("since")])
    monkeypatch.setattr(quick, "OWN_SHARD_SECONDS", 0)
    monkeypatch.setattr(quick, "FEW_JOINING_BYTES", -1)

    def shown(**options):
        found = status.read_status(running.cluster, running.settings, running.clock, only="summer", **options)
        return found.campaigns["summer"].counts["A"].impressions, any(each.from_snapshot for each in found.shards)

    assert shown() == (201, False)
    monkeypatch.setattr(quick, "CROWD", 0)
    assert (shown(), shown(exact=True)) == ((200, True), (201, False))
    assert "as of the last snapshot" in " ".join(running.exclude("summer", "2026-05-28", "now", dry_run=True).lines)
    running.command("reset", "summer")
    running.command("undo", "summer")
    assert running.counts()["A"] == (201, 100)


def test_one_command_pauses_an_ad_wherever_it_is_or_may_come_back(memory):
    names = [f"c{n}" for n in range(9)]
    memory.apply({name: {"ads": ["A", "B"]} for name in names} | {"other": {"ads": ["B"]}})
    memory.apply({"c0": {"ads": ["B"]}})
    assert memory.command("pause_everywhere", "A", True).lines[0].startswith("Paused A in 8 campaigns: c1, c2")
    memory.command("undo", "c0")
    memory.step()
    assert [memory.recommendation(name)["weights"] for name in names] == [{"B": 1}] * 9
    memory.command("pause_everywhere", "A", False)
    memory.step()
    assert [memory.recommendation(name)["weights"] for name in names] == [{"A": 0.5, "B": 0.5}] * 9
    with pytest.raises(AdbanditError, match=r"No campaign has the ad 'AA'. Did you mean 'A'"):
        memory.command("pause_everywhere", "AA", True)


def test_pausing_a_removed_ad_everywhere_says_where_that_was_done(memory):
    memory.apply()
    memory.apply({"summer": {"ads": ["B"]}})
    said = memory.command("pause_everywhere", "A", True).lines[0]
    assert said == "Paused A in 1 campaign where it is no longer served, in case it returns: summer."


def test_an_ad_comes_down_in_the_shards_that_can_be_reached(memory):
    memory.apply({f"c{n}": {"ads": ["A", "B"]} for n in range(20)})
    journal = memory.cluster.topics["adbandit.journal"]
    memory.cluster.topics[journal.name] = replace(journal, leaderless=frozenset({0}))
    with pytest.raises(AdbanditError, match=r"Paused A in 1\d campaigns.*Others may have it too.*no leader"):
        memory.command("pause_everywhere", "A", True)
