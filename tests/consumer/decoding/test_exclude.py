"""A mapping's `exclude` keeps known bots out."""

import pytest

from adbandit._errors import AdbanditError
from adbandit._kafka.api import TopicPlan
from consumer.admin.check.run import check
from consumer.config.event_format import EventFormat
from consumer.config.settings import Settings, load_settings
from consumer.decoding.decoder import Decoder, EventReader, decoders
from consumer.intake.mappings import label
from consumer.journal.rows import Kind
from tests.consumer.decoding.records import batch
from tests.consumer.decoding.test_decoder import broken_times, decode
from tests.consumer.decoding.test_mapping import configured
from tests.support.rigs import MemoryApp, click, impression

BOTS = {"exclude": {"is_bot": True}}


@pytest.mark.parametrize("decoder", ["", 'decoder = "json:loads"'])
def test_a_match_on_any_path_is_ignored_whatever_else_it_holds(tmp_path, decoder):
    app = configured(tmp_path, f'[impressions]\n{decoder}\nexclude = {{ is_bot = true, users.0.id = ["crawler", 7] }}')
    app.apply()
    bots = [
        impression(1, is_bot=True),
        impression(2, is_bot=False, users=[{"id": "crawler"}]),
        impression(3, users=[{"id": "7"}]),
        impression(None, ad=[], timestamp="never", is_bot=True),
    ]
    people = [
        impression(4),
        impression(5, is_bot=None, users=[]),
        impression(6, is_bot=1, users=[{"id": "Crawler"}]),
        impression(7, is_bot=[True], users="crawler"),
    ]
    app.feed([*bots, *people, b"[]"])
    assert app.counts()["A"] == (4, 0)
    assert app.ledger() == {"counted": 4, "ignored": 4, "invalid": 1}
    assert [letter["reason"] for letter in app.records("dead-letters")] == ["The value should be an object"]


def test_on_a_shared_topic_each_kind_has_its_own():
    values = [impression(1, type=type, source=source) for type in ("view", "click") for source in ("a", "b")]
    rows, _ = decode(
        values,
        clicks_topic="impressions",
        impressions={"filter": {"type": "view"}, "exclude": {"source": "a"}},
        clicks={"filter": {"type": "click"}, "exclude": {"source": "b"}},
    )
    assert rows["kind"].tolist() == [Kind.IGNORED, Kind.IMPRESSION, Kind.CLICK, Kind.IGNORED]


def test_another_kind_does_not_pick_up_an_excluded_record():
    readers = [EventReader(Kind.IMPRESSION, EventFormat(**BOTS)), EventReader(Kind.CLICK, EventFormat())]
    rows, _ = Decoder(readers, None, None, set())(batch([(impression(1, is_bot=True), [])]))
    assert rows["kind"].tolist() == [Kind.IGNORED]


def test_a_chunk_that_is_read_again_counts_its_bots_once():
    format = BOTS | {"decoder": f"{broken_times.__module__}:broken_times"}
    decoder = decoders(Settings(impressions=format))["impressions"]
    values = [impression(n, is_bot=n == 0, timestamp=float("nan")) for n in range(2)]
    assert decoder(batch([(value, []) for value in values])).rejects == [(1, "Reading its fields raised RuntimeError")]
    assert decoder.excluded == {Kind.IMPRESSION: 1}


@pytest.mark.parametrize(
    ("clicks", "soon", "later"),
    [({}, {"ignored": 1, "waiting": 1}, {"ignored": 1, "orphan": 1}), (BOTS, {"ignored": 2}, {"ignored": 2})],
)
def test_a_bots_click_becomes_an_orphan_unless_it_is_excluded_too(clicks, soon, later):
    app = MemoryApp(impressions=BOTS, clicks=clicks)
    app.apply({"summer": {"ads": ["A", "B"], "window_seconds": 60}}, grace_seconds=10)
    app.feed([impression(1, is_bot=True)], [click(1, is_bot=True)])
    assert app.ledger() == soon
    app.wait(300)
    assert app.ledger() == later


@pytest.mark.parametrize(
    ("suffix", "value", "exclude"),
    [
        ("", '{"isBot": true, "user": {"id": ["a", 7]}}', {"isBot": [True], "user.id": ["a", 7]}),
        ("__IS_BOT", "true", {"is_bot": [True]}),
        ("__USER__ID", '["a", 7]', {"user.id": ["a", 7]}),
        ("__AGENT", "[bot]", {"agent": ["[bot]"]}),
    ],
)
def test_a_variable_replaces_the_files_table(tmp_path, monkeypatch, suffix, value, exclude):
    (tmp_path / "settings.toml").write_text('[impressions]\nad = "creative"\nexclude = { old = 1 }')
    monkeypatch.setenv(f"ADBANDIT_IMPRESSIONS__EXCLUDE{suffix}", value)
    format = load_settings(tmp_path / "settings.toml").impressions
    assert (format.ad, format.exclude) == (["creative"], exclude)


def test_a_malformed_list_in_a_variable_is_refused(monkeypatch):
    monkeypatch.setenv("ADBANDIT_CLICKS__EXCLUDE__VISITOR", '["a", "b"')
    with pytest.raises(AdbanditError, match="ADBANDIT_CLICKS__EXCLUDE__VISITOR is not a JSON list"):
        load_settings()


def test_only_a_mapping_that_excludes_has_another_fingerprint():
    """The fingerprints are those of releases without `exclude`."""
    format = {"filter": {"type": "view"}, "ad": "creative.id"}
    assert label(Settings()) == "-mapping-8b0160e2"
    assert label(Settings(impressions=format)) == "-mapping-cfea7b9e"
    assert label(Settings(impressions=format | BOTS)) != "-mapping-cfea7b9e"


def checked(shown, clicked, **settings):
    app = MemoryApp(**settings)
    for topic in app.settings.input_topics:
        app.cluster.create(TopicPlan(topic, 2, 1, {}))
    app.send(shown, clicked)
    return check(app.cluster, app.settings, 1000, None)


def about_exclude(findings):
    return [(level, text) for level, text in findings.lines if "`exclude`" in text]


def test_check_counts_excluded_records_apart_from_filtered_ones():
    shown = [impression(n, is_bot=n < 3, type="view") for n in range(10)] + [impression(10, is_bot=True, type="bid")]
    clicked = [click(n, is_bot=n < 3) for n in range(2, 6)]
    findings = checked(shown, clicked, impressions=BOTS | {"filter": {"type": "view"}}, clicks=BOTS | {"campaign": []})
    assert findings.passed
    assert findings.facts["exclude"] == {
        "impressions": {"excluded": 3, "kept": 7},
        "clicks": {"excluded": 1, "kept": 3},
    }
    assert about_exclude(findings) == [
        ("ok", "`exclude` under [impressions] leaves out 3 of 10 recent impressions."),
        ("ok", "`exclude` under [clicks] leaves out 1 of 4 recent clicks."),
    ]


def test_check_warns_if_all_are_excluded_and_if_their_clicks_are_not():
    findings = checked([impression(n, is_bot=True) for n in range(5)], [click(1)], impressions=BOTS)
    [(level, everything), (_, orphans)] = about_exclude(findings)
    assert level == "note"
    assert "leaves out all 5 recent impressions" in everything
    assert "Set `exclude` under [clicks] too" in orphans
    assert not findings.passed


def test_check_does_not_blame_exclude_for_invalid_records_or_an_empty_topic():
    findings = checked([impression(1, is_bot=True), impression(None)], [], impressions=BOTS, clicks=BOTS)
    assert about_exclude(findings) == [("ok", "`exclude` under [impressions] leaves out 1 of 2 recent impressions.")]


def test_check_still_points_out_an_unmapped_visitor_that_exclude_looks_at():
    shown = [impression(n, user_id=f"u{n % 30}") for n in range(60)]
    findings = checked(shown, [], impressions={"exclude": {"user_id": "crawler"}})
    assert any('set visitor = "user_id"' in text for _, text in findings.lines)
