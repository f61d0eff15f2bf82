"""Keys keep their ads, and pages are fair."""

import json
import math
import pickle
from collections import Counter
from itertools import permutations

import pytest
from scipy.stats import chisquare

from tests.support.by_the_docs import Reader
from tests.support.data import ROOT
from tests.support.rigs import recommendation

TEN = dict.fromkeys("ABCDEFGHIJ", 0.1)
KEYS = range(10_000)


@pytest.mark.parametrize(
    ("after", "eligible", "fewest"),
    [
        (dict.fromkeys("ABCDFGHIJ", 1 / 9), None, 0.1),
        (TEN, list("ABCDFGHIJ"), 0.1),
        (dict.fromkeys("ABCDEFGHIJK", 1 / 11), None, 1 / 11),
        (dict.fromkeys(TEN, 0.09) | {"E": 0.19}, None, 0.09),
    ],
    ids=["paused", "not eligible", "joined", "shifted"],
)
@pytest.mark.parametrize("holdout", [0, 0.1])
def test_close_to_the_fewest_keys_move(reading, after, eligible, fewest, holdout):
    old, new = reading(recommendation(TEN, holdout=holdout)), reading(recommendation(after, holdout=holdout))
    moved = sum(old.choose("summer", key).ad != new.choose("summer", key, eligible).ad for key in KEYS)
    assert moved / len(KEYS) == pytest.approx(fewest, abs=0.015)


def test_an_empty_key_is_no_key_but_zero_is_one(reading):
    client = reading(recommendation(TEN))
    assert len({client.choose("summer", "").ad for _ in range(500)}) == 10
    assert len({client.choose_many("summer", 2, "")[0].ad for _ in range(500)}) == 10
    assert len({client.choose("summer", 0).ad for _ in range(50)}) == 1
    assert client.choose("summer", "").visitor is None


@pytest.mark.parametrize("ads", ["ABCD", ["ad 1", "ad 2", "ad 3", "ad 4"], [f"{'x' * 20}{n}" for n in range(4)]])
@pytest.mark.parametrize("keyed", [False, True])
def test_under_even_weights_every_ordered_page_is_equally_likely(reading, ads, keyed):
    client = reading(recommendation(dict.fromkeys(ads, 0.25)))
    pages = Counter(tuple(c.ad for c in client.choose_many("summer", 3, n if keyed else None)) for n in KEYS)
    assert set(pages) == set(permutations(ads, 3))
    assert chisquare(list(pages.values())).pvalue > 1e-6


@pytest.mark.parametrize("holdout", [0, 0.3])
def test_the_probabilities_of_a_page_multiply_to_its_chance(reading, holdout):
    client = reading(recommendation({"A": 0.7, "B": 0.3, "C": 0, "D": 0}, holdout=holdout))
    pages = Counter(tuple((c.ad, c.probability) for c in client.choose_many("summer", 3, n)) for n in KEYS)
    expected = [len(KEYS) * math.prod(probability for _, probability in page) for page in pages]
    assert sum(expected) == pytest.approx(len(KEYS))
    assert chisquare(list(pages.values()), expected).pvalue > 1e-4


def test_a_page_starts_with_the_single_choice_and_is_as_long_as_it_can_be(reading):
    client = reading(recommendation({"A": 0.6, "B": 0.3, "C": 0.1}, holdout=0.2))
    for key in range(200):
        page, single = client.choose_many("summer", 5, key), client.choose("summer", key)
        assert (page[0].ad, page[0].probability, page[0].holdout) == (
            single.ad,
            pytest.approx(single.probability),
            single.holdout,
        )
        assert [(choice.slot, choice.holdout) for choice in page] == [(n, single.holdout) for n in (1, 2, 3)]
    assert {choice.ad for choice in client.choose_many("summer", 3, eligible=["B", "C", "Z"])} == {"B", "C"}
    assert client.choose_many("summer", 0) == client.choose_many("unknown", 3) == []
    with pytest.raises(ValueError, match="negative"):
        client.choose_many("summer", -1)


def test_a_choice_can_be_stored(reading):
    choice = reading(recommendation({"A": 1}, holdout=1)).choose("summer", "ann")
    again = pickle.loads(pickle.dumps(choice))
    assert (again, again.holdout, again.visitor) == (choice, True, choice.visitor)
    assert "ann" not in repr(choice)


def test_the_published_vectors_are_what_the_docs_and_the_client_give(reading):
    vectors = json.loads((ROOT / "docs/examples/draws.json").read_text(encoding="utf-8"))
    assert {each["in_holdout"] for each in vectors} == {False, True}
    for each in vectors:
        campaign, key, weights, holdout = (each[name] for name in ("campaign", "key", "weights", "holdout"))
        assert Reader(each, 0, {}).page(key) == (each["in_holdout"], each["page"])
        page = reading(recommendation(weights, campaign=campaign, holdout=holdout)).choose_many(campaign, 9, key)
        assert [(c.ad, c.holdout) for c in page] == [(ad, each["in_holdout"]) for ad in each["page"]]
        assert [c.probability for c in page] == pytest.approx(each["probabilities"], abs=1e-6)


def test_the_published_vectors_for_context_are_what_the_docs_and_the_client_give(reading):
    vectors = json.loads((ROOT / "docs/examples/context.json").read_text(encoding="utf-8"))
    client = reading(recommendation(**vectors["recommendation"]))
    for case in vectors["cases"]:
        reader = Reader(vectors["recommendation"], 0, case["context"])
        assert reader.weights(reader.ads) == pytest.approx(case["weights"], abs=1e-5)
        choices = (client.choose("summer", key, context=case["context"]) for key in KEYS)
        drawn = {choice.ad: choice.probability for choice in choices}
        assert drawn == pytest.approx(case["weights"], abs=1e-6)
