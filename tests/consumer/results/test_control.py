"""A control, from the campaigns file to what is served and what is said."""

import csv
import io
from collections import Counter

import pytest

from adbandit._serving import Serving
from consumer.admin.status.read import read_status
from consumer.cli.status_text import print_status
from tests.support.pages import Pages
from tests.support.release import old_menus
from tests.support.rigs import MemoryApp, click, impression

CONTROL = "<Now>"
RATES = {CONTROL: 0.1, "New": 0.2, "Poor": 0.05}
KEYS = range(4000)


def declare(app, **settings):
    app.apply({"summer": {"ads": list(RATES), "control": CONTROL, "holdout": 0.2} | settings})
    app.step()


def teach(app, batch=0, each=2000):
    """With exactly the true rates."""
    ids = [(f"{batch}{ad}{n}", ad, n < rate * each) for ad, rate in RATES.items() for n in range(each)]
    app.feed([impression(id, ad) for id, ad, _ in ids], [click(id) for id, _, clicked in ids if clicked])


def menu(app, context=None, later_ms=0):
    return Serving(app.recommendation()).menu(context, app.clock.ms + later_ms)


def shares(choices):
    return {ad: count / len(KEYS) for ad, count in Counter(choice.ad for choice in choices).items()}


@pytest.fixture(scope="module")
def taught():
    app = MemoryApp()
    declare(app, ads=[*RATES, "Unseen"], holdout=0)
    teach(app)
    return app


def test_status_gives_each_ads_lift_and_one_sentence(taught, capsys):
    campaign = taught.status()["campaigns"]["summer"]
    lifts = {ad: row["lift_over_control"] for ad, row in campaign["ads"].items()}
    assert lifts == pytest.approx({CONTROL: 0, "New": 1, "Poor": -0.5, "Unseen": None})
    low, high = campaign["ads"]["New"]["lift_over_control_interval"]
    assert 0.4 < low < 1 < high < 1.8
    assert (campaign["control"], campaign["ads"]["Unseen"]["lift_over_control_interval"]) == (CONTROL, None)
    sentence = f"New's click rate is about 100% higher than that of the control, <Now> ({low:+.0%} to {high:+.0%})."
    assert campaign["control_summary"] == sentence
    assert campaign["clicks_gained_interval"][0] < 100 < campaign["clicks_gained_interval"][1]

    print_status(read_status(taught.cluster, taught.settings, taught.clock))
    text = " ".join(capsys.readouterr().out.split())
    assert sentence in text
    assert "Poor -50%" in text
    assert "always showing <Now>" in text
    assert "even split" not in text


def test_the_page_and_its_csv_have_the_lifts(taught):
    pages = Pages(taught).settle()
    html = pages.get("/campaigns/summer")
    for part in ("about 100% higher", "Gain over always showing &lt;Now&gt;", "<b>\N{MINUS SIGN}50%</b>"):
        assert part in html
    assert CONTROL not in html + pages.get("/")
    assert "even split" not in html
    rows = {
        row["ad"]: row for row in csv.DictReader(io.StringIO(pages.get("/campaigns/summer", format="csv", table="ads")))
    }
    new = [float(rows["New"][f"lift_over_control{end}"]) for end in ("_low", "", "_high")]
    row = taught.status()["campaigns"]["summer"]["ads"]["New"]
    assert new == pytest.approx(sorted([row["lift_over_control"], *row["lift_over_control_interval"]]))
    assert (rows["Unseen"]["control"], rows["Unseen"]["lift_over_control"]) == (CONTROL, "")


def test_without_a_control_there_is_no_lift_and_an_unseen_one_says_so(memory):
    declare(memory, control=None)
    teach(memory, each=200)
    campaign = memory.status()["campaigns"]["summer"]
    assert (campaign["control_summary"], campaign["ads"]["New"]["lift_over_control"]) == (None, None)
    assert "control" not in memory.recommendation()

    declare(memory, ads=[*RATES, "Unseen"], control="Unseen")
    campaign = memory.status()["campaigns"]["summer"]
    assert (campaign["why_no_gain"], campaign["ads"]["New"]["lift_over_control_interval"]) == ("control", None)
    assert "Unseen, has no impressions" in campaign["control_summary"]


@pytest.mark.parametrize("settings", [{}, {"min_weight": 0.1}, {"limits": {"New": {"max_weight": 0.5}}}], ids=str)
def test_old_and_new_clients_show_each_ad_equally_often_and_only_new_ones_mark(memory, tmp_path, settings):
    declare(memory, **settings)
    teach(memory)
    weights = memory.recommendation()["weights"]
    old, new = (list(map(each.one, KEYS)) for each in (old_menus(tmp_path)(memory.recommendation()), menu(memory)))
    for choices in (old, new):
        assert all(choice.probability == pytest.approx(weights[choice.ad], abs=1e-5) for choice in choices)
        assert shares(choices)[CONTROL] == pytest.approx(weights[CONTROL], abs=0.025)
    assert not any(choice.holdout for choice in old)
    assert shares(choice for choice in new if choice.holdout) == pytest.approx({CONTROL: 0.2}, abs=0.025)


def test_a_cap_on_the_control_shrinks_the_holdout(memory):
    declare(memory, limits={CONTROL: {"max_weight": 0.05}})
    choices = list(map(menu(memory).one, KEYS))
    assert shares(choices)[CONTROL] == pytest.approx(0.05, abs=0.012)
    assert all(choice.holdout == (choice.ad == CONTROL) for choice in choices)


def test_nobody_is_held_out_while_the_control_may_not_be_shown(memory):
    def held_out(menu):
        return {choice.ad for choice in map(menu.one, KEYS[:200]) if choice.holdout}

    declare(memory, limits={CONTROL: {"starts": "2030-01-01T00:00:00"}})
    assert (held_out(menu(memory)), held_out(menu(memory, later_ms=2**38))) == (set(), {CONTROL})
    declare(memory)
    assert (held_out(menu(memory).among(["New", "Poor"])), held_out(menu(memory).among(RATES))) == (set(), {CONTROL})
    memory.command("pause", "summer", CONTROL, True)
    memory.step()
    assert (held_out(menu(memory)), memory.recommendation()["holdout"]) == (set(), 0)


def test_a_segment_has_the_same_holdout(memory):
    declare(memory, context=["device"])
    best = {"mobile": "New", "tv": "Poor"}
    ids = [(f"{device}{ad}{n}", device, ad, n) for device in best for ad in RATES for n in range(600)]
    memory.feed(
        [impression(id, ad, context={"device": device}) for id, device, ad, _ in ids],
        [click(id) for id, device, ad, n in ids if n < (240 if ad == best[device] else 30)],
    )
    for device, ad in best.items():
        found = shares(map(menu(memory, {"device": device}).one, KEYS))
        assert (found[CONTROL], found[ad]) == pytest.approx((0.2, 0.8), abs=0.03)


def test_the_holdout_by_ad_survives_an_export_into_another_order_of_ads(memory):
    declare(memory, holdout=0.25)
    shown = [impression(n, "New" if n % 4 else CONTROL, holdout=n % 4 == 0) for n in range(2000)]
    memory.feed(shown, [click(n) for n in range(2000) if n % 40 == 0 or n % 4 == 1])
    other = MemoryApp()
    declare(other, ads=list(RATES)[::-1], holdout=0.25)
    other.import_(memory.export(), overwrite=True)
    other.step()
    for app in (memory, other):
        campaign = app.status()["campaigns"]["summer"]
        assert (campaign["clicks_gained"], campaign["clicks_gained_method"]) == (350, "holdout")
