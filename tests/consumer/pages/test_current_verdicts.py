"""No old or missing verdict passes for a current one: in the list, in its CSV, or in the campaigns API."""

import pytest
from starlette.datastructures import QueryParams

from consumer.clock import iso_time
from consumer.results.result import Case
from consumer.web.ui import briefs, site
from consumer.web.ui.api import reads
from consumer.web.ui.follower import JournalFollower
from tests.consumer.pages.test_results import listed, rows
from tests.support.campaigns_api import api_in_memory
from tests.support.pages import Pages
from tests.support.rigs import WrongClock, click, impression

SUMMER = {"ads": ["A", "B"], "ends": "2026-05-30"}


def serve(app, part, visitors=600, best="A", campaign="summer"):
    shown = {f"{part}{n}": "AB"[n % 2] for n in range(visitors)}
    clicked = [id for n, (id, ad) in enumerate(shown.items()) if (ad == best and n % 4 < 2) or n % 50 < 2]
    now = app.clock.now_ms()
    impressions = [impression(id, ad, campaign, timestamp=now) for id, ad in shown.items()]
    app.feed(impressions, [click(id, campaign, timestamp=now) for id in clicked])


@pytest.fixture
def pages(memory):
    """A has won, and the list knows it."""
    memory.apply({"summer": SUMMER})
    serve(memory, "first")
    pages = Pages(memory).settle()
    assert listed(pages.get(show="winner")) == ["summer"]
    return pages


def reset(app):
    app.command("reset", "summer")
    serve(app, "next", 4)


def undo(app):
    app.command("undo", "summer")


def exclude(app):
    app.exclude("summer", "2026-05-27T00:00", "2026-05-29T00:00")


def redefine(app):
    app.apply({"summer": SUMMER | {"ads": ["B", "C"]}})


def pause(app):
    app.command("pause", "summer", "A", True)


def import_(app):
    app.import_(app.export(), overwrite=True)


def end_without_a_worker(app):
    app.clock.sleep(4 * 86_400)


def use_the_name_again(app):
    """With the same totals."""
    app.command("retire", ["summer"])
    app.command("delete", ["summer"])
    app.apply({"summer": SUMMER})
    serve(app, "next", best="B")


@pytest.mark.parametrize(
    "changes",
    [[reset], [reset, undo], [exclude], [redefine], [pause], [import_], [end_without_a_worker], [use_the_name_again]],
    ids=lambda changes: changes[-1].__name__,
)
def test_a_change_voids_the_verdict_at_once(memory, pages, changes):
    for change in changes:
        pages.settle()
        change(memory)
    html = pages.follow().get()
    assert "Working it out" in html
    assert 'class="up"' not in html
    assert listed(pages.get(show="winner")) == []
    [row], status = rows(pages.get(format="csv")), memory.status()["campaigns"]["summer"]
    winner = row["leader"] if row["verdict"] == "winner" else None
    assert (row["verdict"], winner) == (status["verdict"], status["winner"])
    assert float(row["gain"] or 0) == pytest.approx(status["reward_gained"], abs=0.01)


def test_a_reset_is_named_until_events_come(memory, pages):
    memory.command("reset", "summer")
    for html in (pages.follow().get(), pages.get("/campaigns/summer")):
        assert "No events since the reset" in html
        assert "No events yet" not in html


def test_a_verdict_that_lags_gives_its_age(memory, pages, monkeypatch):
    memory.clock.sleep(600)
    serve(memory, "next", best="B")
    assert "as of 10 minutes ago" in pages.follow().get()
    with monkeypatch.context() as patch:
        patch.setattr(briefs, "RENEW_SECONDS", 0)
        [old] = rows(pages.get(format="csv"))
    assert (old["leader"], float(old["verdict_lag_seconds"]) > 600) == ("A", True)
    [new] = rows(pages.get(format="csv"))
    assert (new["leader"], float(new["verdict_lag_seconds"])) == ("B", 0)
    assert "Not every verdict is current" not in pages.get()


def test_the_csv_is_complete_or_refused(memory, monkeypatch):
    memory.apply()
    serve(memory, "first")
    pages = Pages(memory).follow()
    with monkeypatch.context() as patch:
        patch.setattr(site, "CSV_SECONDS", 0)
        assert "Still working out 1 verdict" in pages.get(status=503, format="csv", show="winner")
        assert pages.site.respond("/", QueryParams(format="csv")).headers["refresh"] == "5"
    assert [row["leader"] for row in rows(pages.get(format="csv", show="winner"))] == ["A"]


def slow_verdicts(app, monkeypatch, seconds):
    """Returns the list of the campaigns that get one."""
    names, result = [], Case.result

    def slow_result(case):
        names.append(case.name)
        app.clock.sleep(seconds)
        return result(case)

    monkeypatch.setattr(Case, "result", slow_result)
    return names


def test_the_first_csv_waits_for_slow_verdicts(memory, monkeypatch):
    memory.apply({name: {"ads": ["A", "B"]} for name in "abc"})
    for name in "abc":
        serve(memory, "first", campaign=name)
    pages = Pages(memory).follow()
    slow_verdicts(memory, monkeypatch, 30)
    assert [row["leader"] for row in rows(pages.get(format="csv"))] == ["A"] * 3


def test_verdicts_that_have_changed_little_wait_until_someone_looks(memory, monkeypatch):
    memory.apply({name: {"ads": ["A", "B"]} for name in "abcd"})
    for name in "abcd":
        serve(memory, "first", campaign=name)
    pages = Pages(memory).settle()
    for name, visitors in (("a", 2), ("b", 2), ("c", 2), ("d", 600)):
        serve(memory, "next", visitors, campaign=name)
    renewed = slow_verdicts(memory, monkeypatch, 1)
    pages.settle()
    assert (renewed[0], len(renewed)) == ("d", 2)
    pages.get()
    pages.settle()
    assert sorted(renewed) == list("abcd")


def test_the_api_filters_by_current_verdicts_or_refuses(memory, monkeypatch):
    memory.apply()
    serve(memory, "first")
    with api_in_memory(memory) as api:
        answer = api.request("GET", "/v1/campaigns?show=winner").body
        assert (answer["total"], answer["verdict_lag_seconds"]) == (1, 0)
        with api.standstill:
            reset(memory)
        with monkeypatch.context() as patch:
            patch.setattr(reads, "VERDICT_SECONDS", 0)
            assert api.request("GET", "/v1/campaigns?show=winner").status == 503
            assert api.names() == ["summer"]
        assert (api.names("show=winner"), api.names("show=open")) == ([], ["summer"])


@pytest.mark.parametrize("column", ["gain", "verdict", "rate"])
def test_rows_without_a_value_are_last_in_both_directions(memory, column):
    memory.apply({name: {"ads": ["A", "B"]} for name in ("idle", "summer", "winter")})
    serve(memory, "first")
    serve(memory, "first", best=None, campaign="winter")
    pages = Pages(memory).settle()
    assert [listed(pages.get(sort=sort))[-1] for sort in (column, f"-{column}")] == ["idle", "idle"]


def test_the_list_follows_a_command_before_its_next_turn_and_tells_of_a_better_ad_that_is_left_out(memory):
    memory.apply({"summer": {"ads": ["A", "B", "C"], "context": ["device"]}})
    ids = {f"{ad}{n}": (ad, n % every == 0) for ad, every in (("A", 20), ("B", 2), ("C", 5)) for n in range(900)}
    shown = [impression(id, ad, context={"device": "mobile"}) for id, (ad, _) in ids.items()]
    memory.feed(shown, [click(id) for id, (_, clicked) in ids.items() if clicked])
    pages = Pages(memory).settle()
    board = pages.site.follower.board
    memory.command("pause", "summer", "B", True)
    pages.site.follower.step()
    assert pages.site.follower.board is board
    [row] = rows(pages.get(format="csv"))
    assert (row["leader"], row["left_out_ahead"]) == ("C", "B")
    assert "Leaves out 1 ad with a higher rate" in pages.get()
    assert '<bdi>B</bdi> <span class="tag">left out</span>' in pages.get("/campaigns/summer")


def test_a_verdict_is_void_at_the_end_also_where_the_clock_is_behind_the_workers(memory):
    end_ms = memory.clock.now_ms() // 1000 * 1000 + 60_000
    memory.apply({"summer": SUMMER | {"ends": iso_time(end_ms)}})
    serve(memory, "first")
    memory.wait(90)
    pages, clock = Pages(memory), WrongClock(memory.clock, -100)
    pages.site = site.Site(JournalFollower(lambda: memory.cluster, memory.settings, clock), None)
    assert "Working it out" not in pages.settle().get()
    assert not pages.site.follower.case("summer").campaign.end
    clock.off_by_seconds = 0
    assert "Working it out" in pages.follow().get()


def test_a_sudden_change_is_renewed_first_however_little_the_totals_have_grown(memory, monkeypatch):
    memory.apply({name: {"ads": ["A", "B"]} for name in "abc"})
    for name in "abc":
        serve(memory, "first", campaign=name)
    pages = Pages(memory).settle()
    for name in "ab":
        serve(memory, "next", 2, campaign=name)
    ids, now = [f"burst{n}" for n in range(12)], memory.clock.now_ms()
    memory.feed([impression(id, "B", "c", timestamp=now) for id in ids], [click(id, "c", timestamp=now) for id in ids])
    renewed = slow_verdicts(memory, monkeypatch, 1)
    pages.settle()
    assert renewed[0] == "c"
