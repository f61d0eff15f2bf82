"""A log is counted by the worker's rules."""

import numpy as np
import pandas as pd
import pytest

from adbandit._errors import AdbanditError
from producer_sim.compare.reading import formats, table
from tests.support.data import save
from tests.support.reading import counts, only_test, read


@pytest.mark.parametrize(
    ("header", "rows", "expected"),
    [
        ("impression_id,ad,event", "1,A,view 1,A,view 2,A,view 1,A,click 1,A,click 3,B,view", (2, 1)),
        ("impression_id,ad,event", "1,A,view 1,A,click 3,B,view 3,B,click 9,A,click", (1, 1)),
        ("impression_id,ad,click", "1,A,0 1,A,1 2,A,1 2,A,1 3,A,0 4,B,0 5,B,0", (3, 2)),
        ("impression_id,ad,click", "1,A,1 1,B,0 2,A,0 2,B,0", (2, 1)),
        ("user,ad,event", "u,A,view u,A,view u,A,click u,A,click u,A,click v,B,view", (2, 2)),
        ("user,ad,event,day", "u,A,view,1 u,A,view,2 u,A,click,3 u,A,click,4 v,B,view,1", (2, 1)),
        ("user,ad,event,day", "u,A,view,1 u,A,click,2 u,A,view,3 u,A,click,4 v,B,view,1", (2, 2)),
        ("user,ad,event", "u,A,view u,A,click ,A,view ,A,click v,B,view", (2, 2)),
        ("user,ad,event", "u,A,view u,A,click w,A,view x,A,view y,A,click z,A,click v,B,view", (3, 3)),
    ],
)
def test_a_view_and_its_click_count_once(tmp_path, header, rows, expected):
    for ordered in (rows.split(), rows.split()[::-1]):
        assert counts(read(save(tmp_path, "\n".join([header, *ordered]))))["A"] == expected


def test_an_id_that_many_views_share_gets_a_question(tmp_path):
    file = save(tmp_path, "impression_id,ad,click\n" + "1,A,0\n2,B,1\n" * 3)
    with pytest.raises(AdbanditError, match="--impression-id-column none"):
        read(file)
    assert counts(read(file, impression_id="none"))["B"] == (3, 3)
    assert counts(read(file, impression_id="impression_id"))["B"] == (1, 1)


@pytest.mark.parametrize(
    ("rows", "orders", "revenue"),
    [
        ("3,purchase,o1,40 4,purchase,o1,40", 1, 40),
        ("3,purchase,o1,40 3,purchase,o1,15", 1, 55),
        ("3,purchase,(none),40 4,purchase,(none),40", 2, 80),
        ("3,purchase,o1,40 4,refund,o1,10 5,refund,o1,10", 1, 30),
        ("1,purchase,o1,40 3,purchase,o2,25 4,refund,o1,40", 1, 25),
        ("1,purchase,,40 4,refund,,40", 0, 0),
        (",purchase,o1,40", 1, 40),
    ],
)
def test_an_order_counts_once_and_only_after_its_view(tmp_path, rows, orders, revenue):
    lines = ["user,ad,day,event,order_id,revenue", "v,B,2,view,,", "u,A,2,view,,", *(f"u,A,{r}" for r in rows.split())]
    sales = only_test(read(save(tmp_path, "\n".join(lines)), value="revenue")).revenue
    assert (sales.orders[0], sales.micros[0]) == (orders, revenue * 10**6)


@pytest.mark.parametrize(("time", "orders"), [("2026-03-02 10:00:07", 1), ("2026-03-02", 2)])
def test_orders_without_ids_are_the_same_only_at_the_same_second(tmp_path, time, orders):
    text = "user,ad,timestamp,event,revenue\nu,A,2026-03-01,view,\nv,B,2026-03-01,view,\n"
    dataset = read(save(tmp_path, text + f"u,A,{time},purchase,40\n" * 2), value="revenue")
    assert only_test(dataset).revenue.orders[0] == orders


@pytest.mark.parametrize("link", ["user_id", "impression_id"])
def test_late_and_repeated_clicks_give_the_counts_of_the_plain_log(tmp_path, monkeypatch, link):
    monkeypatch.setattr(formats, "CELLS_AT_ONCE", 3000)
    monkeypatch.setattr(table, "LONG", 1000)
    random, size = np.random.default_rng(0), 2000
    days = pd.Timestamp("2026-03-01") + pd.to_timedelta(random.integers(0, 14, size), "D")
    views = pd.DataFrame({link: range(size), "ad": random.choice(["A", "B"], size), "date": days})
    views["device"], clicked = random.choice(["phone", "pc"], size), random.random(size) < 0.2
    plain = only_test(read(save(tmp_path, views.assign(click=clicked).to_csv(index=False)), segment="device"))
    clicks = [views[clicked].assign(date=days[clicked] + pd.Timedelta(days=late), device="") for late in (1, 30)]
    events = pd.concat([views.assign(event="view"), pd.concat(clicks).assign(event="click")])
    file = save(tmp_path, events.sample(frac=1, random_state=0).to_csv(index=False))
    test = only_test(read(file, segment="device"))
    cells = (sorted(np.hstack([each.impressions, each.clicks]).tolist()) for each in (test, plain))
    assert next(cells) == next(cells)


@pytest.mark.parametrize("nobody", ["", "NULL", "(not set)", "-"])
def test_rows_without_a_visitor_are_not_one_person(tmp_path, nobody):
    rows = [f"{nobody},A,view,1"] * 5 + [f"{nobody},A,view,2"] + [f"{nobody},A,click,3"] * 4 + ["v,B,view,1"]
    assert counts(read(save(tmp_path, "\n".join(["user,ad,event,day", *rows]))))["A"] == (6, 4)


def test_order_ids_do_not_disturb_the_answer_by_clicks(tmp_path):
    file = save(tmp_path, "ad,click,ref,revenue\nA,1,o1,40\nA,1,o1,40\nB,0,,\nB,1,o2,10\n")
    assert counts(read(file, order_id="ref")) == {"A": (2, 2), "B": (2, 1)}
    assert only_test(read(file, order_id="ref", value="revenue")).revenue.micros == [40 * 10**6, 10 * 10**6]
