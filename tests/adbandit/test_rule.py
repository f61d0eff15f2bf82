"""Choosing among the ads that may be shown."""

import json
import math
import random
import time
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from adbandit import _events
from adbandit._serving import Serving
from tests.support.by_the_docs import Reader
from tests.support.data import ROOT
from tests.support.rigs import recommendation

KEYS = range(5000)


def random_message(seed):
    """It has each part of the rule about half the time."""
    luck, ads = random.Random(seed), list("ABCDEé")[: 2 + seed % 5]
    shares = [int(10 ** luck.uniform(0, 6)) * (luck.random() < 0.9) for _ in ads[1:]]
    shares.append(1000)

    def numbers(low, high):
        return luck.sample(range(low, high), len(ads))

    limits = {ad: {"max_weight": luck.choice([0.05, 0.2, 0.6])} for ad in ads if luck.random() < 0.6}
    parts = [
        {"means": numbers(-500, 0), "deviations": numbers(1, 300), "even_share": 0.002, "on_trial": [0] * (seed % 2)},
        {"doubts": numbers(0, 200)},
        {"floors": [luck.choice([0, 0.01, 0.15]) for _ in ads]},
        {"limits": limits},
    ]
    rule = {"shares": shares} | {key: value for part in parts if luck.random() < 0.6 for key, value in part.items()}
    weights = {ad: share / sum(shares) for ad, share in zip(ads, shares, strict=True)}
    message = {"campaign": "summer", "weights": weights, "holdout": luck.choice([0, 0.3]), "rule": rule}
    if luck.random() < 0.6:
        return message
    control = luck.choice(ads)
    held = min(luck.choice([0.1, 0.4, 1]), limits.get(control, {}).get("max_weight", 1))
    weights = {ad: (1 - held) * weight + held * (ad == control) for ad, weight in weights.items()}
    return message | {"weights": weights, "holdout": 0, "control": {"ad": control, "holdout": held}}


@given(st.integers(0, 2**32))
def test_the_client_follows_the_docs_and_keeps_every_limit(seed):
    message = random_message(seed)
    luck, reader = random.Random(seed), Reader(message, 0, {})
    eligible = sorted(luck.sample(reader.ads, luck.randint(1, len(reader.ads))))
    menu = Serving(message).menu().among(eligible)
    assert menu.weights == pytest.approx(reader.weights(eligible), abs=1e-8)
    assert sum(menu.weights.values()) == pytest.approx(1)
    for key in range(5):
        page, (held_out, ads) = menu.many(9, key), reader.page(key, eligible)
        marked = [held_out and not (reader.control and slot) for slot in range(len(ads))]
        assert [(choice.ad, choice.holdout) for choice in page] == list(zip(ads, marked, strict=True))
        assert not (reader.control and held_out) or ads[0] == reader.control["ad"]
        assert all(0 < choice.probability <= reader.caps.get(choice.ad, 1) + 1e-9 for choice in page)
        single = menu.one(key)
        assert [(c.ad, pytest.approx(c.probability)) for c in page[:1]] == [
            (c.ad, c.probability) for c in [single] if c
        ]


@pytest.mark.parametrize("more", [{}, {"holdout": 0.1}, {"control": {"ad": "A", "holdout": 0.0001}}])
def test_the_probability_of_a_lone_eligible_ad_is_not_above_1(more):
    rule = {"means": [0, -5], "deviations": [9, 9], "even_share": 0.002}
    for thousandths in range(1, 1000):
        weights = {"A": thousandths / 1000, "B": 1 - thousandths / 1000}
        menu = Serving({"campaign": "summer", "weights": weights, "rule": rule} | more).menu().among(["A"])
        for choice in (menu.one("key"), *menu.many(2, "key")):
            assert 1 - 1e-9 < choice.probability <= 1


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("keyed", [False, True])
def test_probabilities_are_exact_for_single_ads_and_for_pages(seed, keyed):
    menu = Serving(random_message(seed)).menu()
    singles = Counter(c and (c.ad, c.probability) for c in (menu.one(key if keyed else None) for key in KEYS))
    pages = Counter(tuple((c.ad, c.probability) for c in menu.many(2, key if keyed else None)) for key in KEYS[:2000])
    for chances, counts in (
        ({each: each[1] for each in singles if each}, singles),
        ({page: math.prod(chance for _, chance in page) for page in pages if len(page) == 2}, pages),
    ):
        common = [each for each, chance in chances.items() if chance * counts.total() > 10]
        seen, expected = [counts[each] for each in common], [chances[each] * counts.total() for each in common]
        rest = counts.total() - sum(seen) + 1, counts.total() - sum(expected) + 1
        assert chisquare([*seen, rest[0]], [*expected, rest[1]]).pvalue > 1e-7 or len(common) == 0


def test_the_published_vectors_are_what_the_docs_and_the_client_give():
    for vectors in json.loads((ROOT / "docs/examples/rules.json").read_text(encoding="utf-8")):
        message = vectors["recommendation"]
        for case in vectors["cases"]:
            reader = Reader(message, case["now"], case["context"])
            ads = [ad for ad in reader.ads if ad in case["eligible"]]
            menu = Serving(message).menu(case["context"], case["now"]).among(case["eligible"])
            for weights in (reader.weights(ads) if ads else {}, menu.weights):
                assert weights == pytest.approx(case["weights"], abs=1e-6)
            assert reader.page(case["key"], ads) == (case["in_holdout"], case["page"])
            page = menu.many(9, case["key"])
            assert [choice.ad for choice in page] == case["page"]
            assert [choice.probability for choice in page] == pytest.approx(case["probabilities"], abs=1e-6)


def test_few_keys_move_when_an_ad_leaves():
    weights = {"A": 0.3, "B": 0.35, "C": 0.25, "D": 0.09, "E": 0.01}
    rule = {"means": [-10, 0, -20, -80, -200], "deviations": [70] * 5}
    menu = Serving({"campaign": "summer", "weights": weights, "rule": rule}).menu()
    for gone, weight in weights.items():
        without = menu.among(ad for ad in weights if ad != gone)
        assert sum(menu.one(key).ad != without.one(key).ad for key in KEYS) / len(KEYS) < 1.1 * weight + 0.01


def test_dates_hold_without_a_new_recommendation(reading, monkeypatch):
    now = time.time()
    start_ms = int(now * 1000) + 5000
    limits = {"A": {"ends": start_ms + 1000}, "B": {"starts": start_ms}}
    client = reading(
        recommendation({"A": 1}, rule={"later": ["B"], "limits": limits, "ends": start_ms + 2000}, holdout=0.5)
    )
    for after_ms, ads in [(-1, "A"), (0.5, "AB"), (999, "AB"), (1000.5, "B"), (2000.5, ""), (-1, "A")]:
        monkeypatch.setattr(time, "time", lambda after_ms=after_ms: (start_ms + after_ms) / 1000)
        assert {choice.ad for key in range(100) if (choice := client.choose("summer", key))} == set(ads)
        assert {choice.ad for choice in client.choose_many("summer", 2, eligible=["A", "B"])} == set(ads)


@pytest.mark.parametrize(
    "rule",
    [
        {"means": [0], "deviations": [1]},
        {"means": [0, 0], "deviations": [0, 0]},
        {"means": [0, math.nan], "deviations": [1, 1]},
        {"shares": [-1, 2]},
        {"limits": {"A": {"max_weight": -1}}},
        {"limits": {"A": {"ends": "soon"}}},
        {"later": ["A"]},
        {"later": [""]},
        [1],
    ],
)
def test_a_rule_that_makes_no_sense_is_skipped(reading, rule):
    client = reading(recommendation({"Z": 1}), recommendation({"A": 0.5, "B": 0.5}, sequence=2, rule=rule))
    assert client.choose("summer").ad == "Z"


def test_an_impression_lists_the_ads_that_it_was_drawn_among(reading):
    def sent(client, eligible):
        choices = client.choose("summer", eligible=eligible), *client.choose_many("summer", 1, eligible=eligible)
        first, second = (json.loads(_events.impression(choice, 1)).get("eligible") for choice in choices)
        assert first == second
        return first

    few = reading(recommendation({"A": 0.5, "B": 0.3, "7": 0.2}))
    assert [sent(few, each) for each in (None, ["B", 7, "gone", "B"], ("A", "B", "7"))] == [
        None,
        ["B", "7"],
        ["A", "B", "7"],
    ]
    ads = [f"ad {number}" for number in range(2000)]
    many = reading(recommendation(dict.fromkeys(ads, 1 / 2000), sequence=2))
    assert [sent(many, each) for each in (ads, ads[1:], ads[:100])] == [None, "too many", ads[:100]]
