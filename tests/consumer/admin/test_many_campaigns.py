"""`status` and the metrics stay short however many campaigns there are."""

import weakref

import pytest

from consumer.admin.status import read
from consumer.admin.status.read import read_status
from consumer.cli.status_text import print_summary
from consumer.storage.state import read_shards
from consumer.worker.metrics import WorkerCollector
from tests.support.rigs import MemoryApp, click, conversion, impression


def many(count, ads=10, **settings):
    app = MemoryApp(**settings)
    app.apply({f"c{n}": {"ads": ["A", *(f"ad {k}" for k in range(1, ads))], "policy": "uniform"} for n in range(count)})
    return app


def summary(app, capsys):
    print_summary(read_status(app.cluster, app.settings, app.clock, brief=True))
    return capsys.readouterr().out


def samples(app):
    return [sample for family in WorkerCollector(app.workers[0], app.clock).collect() for sample in family.samples]


@pytest.mark.parametrize(("count", "ads", "shards"), [(600, 10, 4), (1, 500, 4), (12, 6, 4), (2, 2, 128)])
def test_the_summary_has_at_most_100_lines(count, ads, shards, capsys):
    app = many(count, ads, shards=shards)
    app.feed(
        [impression(n, f"typo {n % 30}", f"c{n % count}") for n in range(300)],
        [click(n, f"c{n % 50}") for n in range(6000)],
    )
    text = summary(app, capsys)
    assert text.count("\n") <= 100
    assert "Ledger: 6,300 read" in text


def test_a_small_app_is_shown_whole(memory, capsys):
    memory.apply()
    memory.feed([impression(1)])
    assert "95% interval" in summary(memory, capsys)


def test_the_summary_names_the_busiest_of_late_and_those_in_trouble(capsys):
    app = many(50, 1, conversions_topic="conversions")
    app.feed([impression(n, campaign="c1") for n in range(3000)], [click(n, "c1") for n in range(0, 3000, 10)])
    app.feed(conversions=[conversion(0, code, 1, "c1", currency=code) for code in ("EUR", "USD")])
    for shard in app.workers[0].shards.live * 24:
        shard.counts.fade()
    app.feed([impression(n, campaign="c2") for n in range(500)], [click(n, "c2") for n in range(200)])
    app.feed([impression(n, campaign="c2") for n in range(500, 900)])
    app.command("pause", "c3", "A", True)
    app.step()
    app.workers[0].stop()
    text = summary(app, capsys)
    assert text.index("c2 ") < text.index("c1 ") < text.index("3 need attention")
    assert "c2: Its last 400 impressions have had no click, since 28 May 2026 20:26 UTC." in text
    assert "c3: It has no ad to show." in text
    assert "c1: Since 28 May 2026 20:26 UTC, 1 of its conversions" in text


@pytest.mark.parametrize("conversions_topic", [None, "conversions"])
def test_a_scrape_keeps_to_its_limit_with_every_total_and_the_details_of_the_busiest(conversions_topic):
    app = many(200, max_metric_series=1700, conversions_topic=conversions_topic)
    app.feed([impression(n, campaign=f"c{150 + n % 5}") for n in range(100)])
    found = samples(app)
    detailed = {each.labels["campaign"] for each in found if "ad" in each.labels}
    assert 1200 < len(found) <= 1700
    assert sum(each.name == "adbandit_campaign_clicks_total" for each in found) == 200
    assert sum(each.name == "adbandit_verdict" for each in found) == 200
    assert detailed >= {f"c{n}" for n in range(150, 155)}
    assert [each.value for each in found if each.name.endswith("without_details")] == [200 - len(detailed)]


@pytest.mark.parametrize("brief", [False, True])
def test_status_lets_go_of_each_shard_before_it_reads_the_next(monkeypatch, brief):
    app, histories, held = many(20, 2), [], []
    app.feed([impression(n, campaign=f"c{n % 20}") for n in range(40)])

    def watched(*arguments):
        held.append(sum(each() is not None for each in histories))
        shards = read_shards(*arguments)
        histories.extend(weakref.ref(shard.counts.histories) for shard in shards)
        return shards

    monkeypatch.setattr(read, "read_shards", watched)
    status = read_status(app.cluster, app.settings, app.clock, brief=brief)
    assert held == [0, 0, 0, 0]
    assert [each.impressions for each in status.overviews] == [2] * 20
    assert list(status.campaigns) == ([] if brief else sorted(f"c{n}" for n in range(20)))
