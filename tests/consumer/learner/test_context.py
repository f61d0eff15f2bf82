"""Counts by segment, with values as messy as real ones."""

import json
import random

import pytest

from adbandit import Client, _follower, _sender
from adbandit._errors import AdbanditError
from consumer.admin.backup.export import Export
from consumer.admin.check.run import check
from consumer.admin.reshard import reshard
from consumer.admin.status.read import read_status
from consumer.cli.status_text import print_status
from consumer.config.campaigns_file import CampaignSpec
from consumer.intake.common_values import Candidates
from consumer.journal import record
from tests.support.rigs import MemoryApp, click, impression, wait_for


@pytest.fixture(autouse=True)
def every_value_is_named(monkeypatch):
    """tests/consumer/intake/test_common_values.py has the rule that holds rare ones back."""
    monkeypatch.setattr(Candidates, "is_common_with", lambda *_: True)


def summer(*features, ads="AB", **more):
    return {"summer": {"ads": list(ads), "context": list(features), **more}}


def finding(app, feature):
    return app.status()["campaigns"]["summer"]["context"][feature]


def segments(app, feature):
    return {value: (row["impressions"], row["clicks"]) for value, row in finding(app, feature)["values"].items()}


def journal(app):
    return b"".join(r[3] for p, log in app.cluster.logs.items() if p.topic.endswith("journal") for r in log.records)


def restart(app):
    app.workers[0].stop()
    app.kill()


def split_audience(count, first=0, seed=0):
    """A is clicked on mobile, and B on desktop."""
    luck, shown, clicks = random.Random(seed), [], []
    for id in range(first, first + count):
        ad, device = luck.choice("AB"), luck.choice(["mobile", "desktop"])
        shown.append(impression(id, ad, context={"device": device, "country": luck.choice("XYZ")}))
        clicks += [click(id)] * (luck.random() < (0.3 if (ad == "A") == (device == "mobile") else 0.1))
    return shown, clicks


def test_values_mean_the_same_however_they_are_written(memory):
    memory.apply(summer("size"))
    values = [7, "7", 7.0, True, "true", 1, 1.5, None, "", [7], {"a": 1}, "x" * 257]
    memory.feed([impression(n, context={"size": value}) for n, value in enumerate(values)], [click(0), click(7)])
    memory.feed([impression("a", context="text"), impression("b", context=[1]), impression("c")])
    assert segments(memory, "size") == {"7": (3, 1), "true": (2, 0), "1": (1, 0), "1.5": (1, 0)}
    assert (finding(memory, "size")["other_impressions"], memory.ledger()) == (8, {"counted": 17})


@pytest.mark.parametrize("mapping", ["user", {"device": "user.device"}])
def test_features_can_be_mapped(mapping):
    app = MemoryApp(impressions={"context": mapping})
    app.apply(summer("device"))
    app.feed([impression(1, user={"device": "tv"})], [click(1)])
    assert segments(app, "device") == {"tv": (1, 1)}


def test_only_listed_features_reach_the_journal(memory):
    memory.apply(summer("device"))
    memory.feed([impression(1, context={"device": "tablet", "email": "ann@example.org"})])
    memory.apply(summer())
    memory.feed([impression(2, context={"device": "watch"})])
    assert [text in journal(memory) for text in (b"tablet", b"ann@", b"watch")] == [True, False, False]


def test_a_worker_without_a_shard_learns_of_new_features():
    app = MemoryApp(shards=1)
    app.apply(summer())
    app.start(), app.start(), app.step()
    app.apply(summer("device"))
    app.wait(16)
    app.feed([impression(n, context={"device": "tv"}) for n in range(40)])
    assert segments(app, "device") == {"tv": (40, 0)}


def test_adding_and_removing_a_feature_keeps_what_was_learned(memory):
    both = {"device": "tv", "country": "DE"}
    memory.apply(summer("device") | {"other": {"ads": ["A"], "context": ["country"]}})
    memory.feed([impression(1, context=both)])
    memory.apply(summer("country", "device"))
    memory.feed([impression(2, context=both)])
    restart(memory)
    memory.feed(clicks=[click(1), click(2)])
    assert (segments(memory, "device"), segments(memory, "country")) == ({"tv": (2, 2)}, {"DE": (1, 1)})
    memory.apply(summer("country"))
    assert list(memory.status()["campaigns"]["summer"]["context"]) == ["country"]
    memory.command("undo", "summer")
    memory.feed([impression(3, context=both)])
    assert (segments(memory, "device"), memory.counts()["A"]) == ({"tv": (3, 2)}, (3, 2))


def test_a_ninth_feature_takes_the_place_of_one_that_was_removed(memory):
    memory.apply(summer(*"abcdefgh"))
    memory.feed([impression(1, context=dict.fromkeys("abcdefghi", "old"))])
    memory.apply(summer(*"bcdefghi"))
    memory.feed([impression(2, context=dict.fromkeys("abcdefghi", "new"))])
    memory.feed(clicks=[click(1)])
    assert (segments(memory, "i"), segments(memory, "b")) == ({"new": (1, 0)}, {"new": (1, 0), "old": (1, 1)})


def test_a_user_id_is_pointed_out_and_grows_nothing(memory, capsys):
    memory.apply(summer("user"))
    sizes = []
    for start in range(0, 12_000, 4_000):
        ids = range(start, start + 4_000)
        memory.feed([impression(n, context={"user": f"{n:0200}"}) for n in ids], map(click, ids[::10]))
        sizes.append(
            sum(t.nbytes for t in memory.export().campaigns["summer"].history_of(["A", "B"]).used().tables().values())
        )
    assert sizes[0] == sizes[-1]
    assert "context" not in memory.recommendation()
    assert max(len(r[3]) for log in memory.cluster.logs.values() for r in log.records if r[3]) < record.MAX_RECORD_BYTES
    print_status(read_status(memory.cluster, memory.settings, memory.clock, only="summer"), one_campaign=True)
    assert "Most values of user are too rare" in capsys.readouterr().out
    assert "If it is an id" in str(check(memory.cluster, memory.settings, 2000, None).lines)


@pytest.mark.parametrize("with_restart", [False, True])
def test_a_value_that_becomes_common_earns_a_code_and_no_click_goes_astray(memory, with_restart):
    memory.apply(summer("city"))
    memory.feed([impression(n, context={"city": f"town {n}"}) for n in range(255)])
    memory.feed([impression("early", context={"city": "Rome"})])
    memory.feed([impression(n, context={"city": "Rome"}) for n in range(1000, 1400)])
    if with_restart:
        restart(memory)
    memory.feed(clicks=map(click, ["early", *range(255), 1399]))
    counts = segments(memory, "city")
    shown, clicked = counts.pop("Rome")
    assert (shown > 200, clicked, set(counts.values()), len(counts)) == (True, 1, {(1, 1)}, 254)
    assert memory.counts()["A"] == (656, 257)


@pytest.mark.parametrize("move", ["reshard", "import", "overwrite and undo"])
def test_segments_and_clicks_in_flight_survive_a_move(memory, move):
    memory.apply(summer("device", "country"))
    shown, clicks = split_audience(2000)
    memory.feed(shown, clicks[::2])
    twin = MemoryApp()
    twin.apply(summer("device", "country"))
    twin.feed(shown, clicks)
    memory.kill()
    if move == "reshard":
        reshard(memory.cluster, memory.settings, 3, memory.clock)
    elif move == "import":
        file, memory = memory.export(), MemoryApp(memory.cluster, app_id="new")
        memory.import_(file)
    else:
        other = MemoryApp()
        other.apply(summer("country", "device", ads="BA"))
        other.feed(*split_audience(500, seed=1))
        memory.import_(other.export(), overwrite=True, resume_from="latest")
        for feature in ("device", "country"):
            assert finding(memory, feature)["values"].keys() == finding(other, feature)["values"].keys()
            assert segments(memory, feature) == segments(other, feature)
        memory.feed(clicks=clicks[1::2])
        memory.command("undo", "summer")
    memory.feed(clicks=clicks[1::2])
    assert [segments(memory, name) for name in ("device", "country")] == [
        segments(twin, n) for n in ("device", "country")
    ]


def test_each_audience_gets_its_ad_and_people_can_see_why(memory, monkeypatch, capsys):
    memory.apply(summer("device", "country", ads="ABC", min_weight={"B": 0.05}, holdout=0.1))
    memory.command("pause", "summer", "C", True)
    memory.feed(*split_audience(6000))
    for module in (_follower, _sender):
        monkeypatch.setattr(module, "connect", lambda connection: memory.cluster)
    with Client() as client:

        def chance_of_a(**context):
            choices = [client.choose("summer", context=context) for _ in range(500)]
            [probability] = {choice.probability for choice in choices if choice.ad == "A"}
            return probability

        assert chance_of_a(device="mobile", country="X") == pytest.approx(0.9 * 0.95 + 0.05)
        assert chance_of_a(device="desktop") < 0.06
        assert chance_of_a(device="fridge") == chance_of_a(country="X") == chance_of_a()
        assert client.choose_many("summer", 2, "ann", ["B", "C"], {"device": "mobile"})[0].ad == "B"
        client.impression(client.choose("summer", context={"device": "tv", "unlisted": object()}))
    memory.step()
    campaign = memory.status()["campaigns"]["summer"]
    assert (campaign["verdict"], campaign["winner"], campaign["depends_on"]) == ("open", None, ["device"])
    assert {name: each["matters"] for name, each in campaign["context"].items()} == {"device": True, "country": False}
    assert segments(memory, "device")["tv"] == (1, 0)
    print_status(read_status(memory.cluster, memory.settings, memory.clock, only="summer"), one_campaign=True)
    text = " ".join(capsys.readouterr().out.split())
    assert all(
        each in text for each in ("the best ad depends on device", "mobile A ", "desktop B ", "shown by country")
    )


def test_a_better_slot_on_the_page_does_not_make_a_winner(memory):
    memory.apply()
    luck, shown, clicks = random.Random(0), [], []
    for page in range(4000):
        for slot, ad in enumerate("AB" if luck.random() < 0.9 else "BA", 1):
            shown.append(impression(f"{page}{ad}", ad, page_slot=slot))
            clicks += [click(f"{page}{ad}")] * (luck.random() < 0.3 / slot**2)
    memory.feed(shown, clicks)
    assert memory.counts()["A"][1] > 2 * memory.counts()["B"][1]
    campaign = memory.status()["campaigns"]["summer"]
    assert (campaign["winner"], abs(campaign["lift"]) < 0.25) == (None, True)


def test_at_the_limits_a_recommendation_stays_under_200_kb(memory):
    features, ads, luck = [f"feature {n}" for n in range(8)], [f"ad {n}" for n in range(20)], random.Random(0)
    memory.apply(summer(*features, ads=ads))
    shown, clicks = [], []
    for id in range(40_000):
        ad, values = luck.randrange(20), [luck.randrange(250) for _ in features]
        shown.append(
            impression(
                id, ads[ad], context={f: f"a value of some length {v}" for f, v in zip(features, values, strict=True)}
            )
        )
        clicks += [click(id)] * (luck.random() < 0.6 * sum(value % 20 == ad for value in values))
    memory.feed(shown, clicks)
    message = memory.recommendation()
    assert len(message["context"]["terms"]) >= 8
    assert 150_000 < len(json.dumps(message, separators=(",", ":"))) < 200_000
    assert len(segments(memory, features[-1])) == 250


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"policy": "ucb"}, "'ucb' cannot use context"),
        ({"context": ["a", "a"]}, "'a' more than once"),
        ({"context": list("abcdefghi")}, "at most 8"),
        ({"ads": list(range(501))}, "too large to publish"),
    ],
)
def test_what_cannot_be_served_is_refused(spec, message):
    with pytest.raises(ValueError, match=message):
        CampaignSpec(**{"ads": ["A"], "context": ["device"]} | spec)


def test_too_many_different_features_are_refused_whole(memory):
    with pytest.raises(AdbanditError, match=r"21 different features.*Nothing was changed"):
        memory.apply({f"c{n}": {"ads": ["A"], "context": [f"f{n}"]} for n in range(21)})
    assert not memory.status()["campaigns"]


def test_check_reports_a_feature_that_the_events_lack(memory):
    memory.apply(summer("device", "contry"))
    memory.send(*split_audience(200))
    lines = check(memory.cluster, memory.settings, 1000, None).lines
    assert ("FAIL", "None of 200 impressions has the feature 'contry', which is read from context.contry.") in lines
    assert ("ok", "The feature 'device' is in 200 of 200 impressions, with 2 values.") in lines


def test_on_kafka_from_events_to_a_choice(app):
    app.start()
    app.apply(summer("device", "country"))
    app.send(*(events := split_audience(4000)))
    app.wait_until_read(sum(map(len, events)))
    assert sum(shown for shown, _ in segments(app, "device").values()) == 4000
    with Client(app.settings.bootstrap_servers, app_id=app.settings.app_id) as client:
        for device, best in (("mobile", "A"), ("desktop", "B")):
            wait_for(
                lambda d=device, b=best: (
                    (c := client.choose("summer", context={"device": d})) and c.ad == b and c.probability > 0.99
                )
            )
    assert "the best ad depends on device" in app.run("status", "summer").stdout


def test_a_feature_that_is_added_as_the_rates_change_is_not_blamed_for_it(memory):
    luck = random.Random(0)
    for stage, rate_of_a in enumerate([0.3, 0.1]):
        memory.apply(summer(*["device"] * stage))
        for batch in range(8):
            ads = {f"{stage}-{batch}-{n}": luck.choice("AB") for n in range(800)}
            shown = [impression(id, ad, context={"device": luck.choice("xy")}) for id, ad in ads.items()]
            memory.feed(
                shown, [click(id) for id, ad in ads.items() if luck.random() < (rate_of_a if ad == "A" else 0.2)]
            )
            memory.wait(30)
    assert (finding(memory, "device")["matters"], memory.status()["campaigns"]["summer"]["winner"]) == (False, "B")


@pytest.mark.parametrize(
    "damage",
    [
        lambda history: history["tables"].pop("segments.0"),
        lambda history: history["features"][0].update(values=["mobile"]),
        lambda history: history["features"][0].update(values=["mobile", "mobile"]),
        lambda history: history["features"].pop(),
        lambda history: history["tables"]["segments.1"].update(data="AAAA"),
        lambda history: history["tables"].update(spend=history["tables"]["epochs"]),
    ],
)
def test_an_export_with_damaged_segments_is_refused(memory, damage):
    memory.apply(summer("device", "country"))
    memory.feed(*split_audience(50))
    file = json.loads(memory.export().model_dump_json())
    damage(file["campaigns"]["summer"]["history"])
    with pytest.raises(ValueError, match=r"damaged|twice"):
        Export.model_validate(file)
