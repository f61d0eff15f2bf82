"""`ui` shows a shard as of its snapshots while it has too many ids or too much traffic, and otherwise exactly."""

import csv
import itertools

import pytest
from starlette.datastructures import QueryParams

from consumer.admin.reshard import reshard
from consumer.clock import iso_time
from consumer.journal.hashing import shard_of
from consumer.learner.shard import Shard
from consumer.storage.restore import StartingPoint
from consumer.web.ui import copies
from tests.support.campaigns_api import api_in_memory
from tests.support.pages import Pages
from tests.support.rigs import MemoryApp, click, impression, wait_for

LIMIT = 100
IDS = itertools.count()
BRIEF = {"ads": ["A", "B"], "window_seconds": 300}


@pytest.fixture
def app(monkeypatch):
    """`summer` and `winter` are in different shards."""
    monkeypatch.setattr(copies, "QUICK_IDS", LIMIT)
    app = MemoryApp()
    app.apply({"summer": BRIEF, "winter": BRIEF}, grace_seconds=0)
    app.step()
    return app


def show(app, count, campaign="summer"):
    app.feed([impression(next(IDS), "A", campaign) for _ in range(count)])


def follow(pages):
    """With time for a renewal, and little for the clock."""
    for _ in range(3):
        pages.app.clock.sleep(1)
        for _ in range(10):
            pages.site.follower.step()
    return pages


def shown(pages, name="summer"):
    subject = follow(pages).site.follower.subject(name)
    return subject.overview.impressions, "snapshot" if subject.from_snapshot else "exact"


def large(app):
    show(app, 2 * LIMIT)
    app.wait(61)
    pages = Pages(app)
    assert shown(pages) == (200, "snapshot")
    return pages


def test_a_shard_moves_to_its_snapshots_as_it_grows_and_back_as_it_shrinks(app):
    pages = Pages(app)
    show(app, 50)
    assert shown(pages) == (50, "exact")
    show(app, 100)
    assert shown(pages) == (150, "snapshot")
    with pages.site.follower.holding(shard_of("summer", 4)) as shard:
        assert not len(shard.join.impressions)
    show(app, 7)
    show(app, 5, "winter")
    assert (shown(pages), shown(pages, "winter")) == ((150, "snapshot"), (5, "exact"))
    app.wait(61)
    assert shown(pages) == (157, "snapshot")
    app.wait(280)
    app.feed([impression("kept")])
    app.wait(130)
    assert shown(pages) == (158, "exact")
    app.feed([impression("kept"), impression("new")], [click("kept", timestamp=app.clock.ms - 100_000)])
    assert shown(pages) == (159, "exact")
    assert pages.site.follower.subject("summer").overview.clicks == 1


def test_the_largest_gives_way_when_the_shards_do_not_fit_together(app, monkeypatch):
    monkeypatch.setattr(copies, "MOST_IDS_IN_ALL", 120)
    pages = Pages(app)
    show(app, 90)
    assert shown(pages) == (90, "exact")
    show(app, 40, "winter")
    assert (shown(pages), shown(pages, "winter")) == ((90, "snapshot"), (40, "exact"))


def test_a_shard_with_more_traffic_than_it_can_follow_uses_snapshots_until_that_has_passed(app, monkeypatch):
    pages, learn = follow(Pages(app)), Shard.learn
    show(app, 1)
    monkeypatch.setattr("consumer.web.ui.follower.RECORDS_PER_TURN", 1)
    for _ in range(20):
        show(app, 1)
    app.command("pause", "summer", "B", True)

    def learn_slowly(shard, offset, stamp, events):
        app.clock.sleep(0.5 * len(events.rows))
        learn(shard, offset, stamp, events)

    with monkeypatch.context() as patch:
        patch.setattr(Shard, "learn", learn_slowly)
        count, source = shown(pages)
    assert (count < 21, source) == (True, "snapshot")
    assert pages.site.follower.case("summer").campaign.ads["B"].paused
    app.clock.sleep(20)
    assert shown(pages) == (21, "exact")


@pytest.mark.parametrize("kept_bytes", [0, copies.MOST_COMMAND_BYTES])
def test_commands_show_at_once_and_outlast_a_renewal_from_an_earlier_snapshot(app, monkeypatch, kept_bytes):
    monkeypatch.setattr(copies, "MOST_COMMAND_BYTES", kept_bytes)
    pages = large(app)
    show(app, 10)
    app.wait(61)
    app.kill()
    app.command("reset", "summer")
    app.apply({"summer": BRIEF | {"ads": ["A", "B", "C"]}})
    pages.app.clock.sleep(1)
    for _ in range(20):  # At every step of the renewal.
        pages.site.follower.step()
        subject = pages.site.follower.subject("summer")
        assert (subject.overview.impressions, list(subject.case.campaign.ads)) == (0, ["A", "B", "C"])
    app.command("undo", "summer")
    app.command("undo", "summer")
    assert shown(pages) == (210, "snapshot")
    app.command("retire", ["summer"])
    follow(pages).get("/campaigns/summer", 404)
    app.command("delete", ["summer"])
    app.apply({"summer": BRIEF})
    assert shown(pages) == (0, "snapshot")


def test_a_snapshot_that_is_large_in_itself_is_never_opened_in_full(app, monkeypatch):
    show(app, 5)
    app.wait(61)
    monkeypatch.setattr(copies, "LARGE_SNAPSHOT_BYTES", 0)
    monkeypatch.setattr(StartingPoint, "shard", None)
    assert shown(Pages(app)) == (5, "snapshot")


def test_pages_files_and_the_api_give_the_age_of_the_snapshot(app):
    pages = large(app)
    until_ms = pages.site.follower.subject("summer").complete_until_ms
    app.wait(20)
    follow(pages)
    age = (app.clock.ms - until_ms) / 1000
    assert f'data-seconds="{age}"' in pages.get("/campaigns/summer")
    assert "from a snapshot" in pages.get()
    assert "from a snapshot" not in pages.get("/campaigns/winter")
    rows = {row["campaign"]: row for row in csv.DictReader(pages.get(format="csv").splitlines())}
    assert float(rows["winter"]["data_age_seconds"]) < 20 < float(rows["summer"]["data_age_seconds"]) == age
    headers = pages.site.respond("/campaigns/summer", QueryParams(format="csv")).headers
    assert float(headers["data-age-seconds"]) == age
    assert "summer-days-as-of-20260528T" in headers["content-disposition"]
    app.clock.sleep(200)
    assert "The counts are waiting for a snapshot" in follow(pages).get("/campaigns/summer")


def test_the_api_reads_its_own_writes(app):
    large(app)
    with api_in_memory(app) as api:
        wait_for(lambda: api.site.follower.board.loaded)
        assert api.call("POST", "summer", {"ad": "B"}, "/pause").status == 200
        result = api.call("GET", "summer", action="/result")
        [summer, _] = api.request("GET", "/v1/campaigns").body["campaigns"]
    assert (result.body["ads"]["A"]["impressions"], result.body["ads"]["B"]["paused"]) == (200, True)
    assert 0 < float(result.headers["data-age-seconds"]) <= summer["data_age_seconds"]


def test_clicks_that_wait_are_in_the_ledger_without_their_ids(app):
    app.feed(clicks=[click("early"), click("earlier")])
    pages = follow(Pages(app))
    show(app, 2 * LIMIT)
    for seconds in (0, 61):  # As it was when the ids went, and then from a snapshot.
        app.wait(seconds)
        subject = follow(pages).site.follower.subject("summer")
        assert (subject.from_snapshot, subject.overview.ledger["waiting"]) == (True, 2)


def test_a_result_is_final_only_once_a_snapshot_has_all_its_counts(app):
    app.kill()
    app.start(snapshot_interval_seconds=3600)
    app.apply({"summer": BRIEF | {"ends": iso_time(app.clock.ms + 100_000)}})
    show(app, 2 * LIMIT)
    pages = follow(Pages(app))
    show(app, 5)
    app.wait(600)
    assert app.status()["campaigns"]["summer"]["final"]
    assert shown(pages) == (200, "snapshot")
    assert not pages.site.follower.case("summer").campaign.end.final
    app.wait(3600)
    assert shown(pages)[0] == 205
    assert pages.site.follower.case("summer").campaign.end.final


def test_it_passes_a_trimmed_journal_and_a_reshard_with_no_worker_running(app):
    pages = large(app)
    for _ in range(4):
        show(app, 2 * LIMIT)
        app.wait(200)
    assert shown(pages) == (1000, "snapshot")
    app.kill()
    reshard(app.cluster, app.settings, 7, app.clock)
    assert shown(pages.follow()) == (1000, "snapshot")
    assert "No worker is running" in pages.get()
    show(app, 1)
    app.wait(61)
    assert shown(pages)[0] == 1001
