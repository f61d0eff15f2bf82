"""However an end is moved, a click goes where its impression went."""

import numpy as np
import pytest

from policies.counts.history import NO_CLICK
from policies.counts.left_out.sifted import AFTER_END, SiftedHistory
from tests.support.rigs import T0

MINUTE_MS = 60_000


def at(minute):
    return T0 + minute * MINUTE_MS


def add(history, shown_minute, clicked_minute=None):
    delay_ms = NO_CLICK if clicked_minute is None else at(clicked_minute) - at(shown_minute)
    history.add(np.array([0]), np.array([at(shown_minute)]), np.array([delay_ms]))


def move_end(history, to_minute, now_minute):
    history.end = history.end.moved(at(to_minute), False, at(now_minute), int(history.latest[-1]))


@pytest.mark.parametrize("new_end", [5, 25, 30, 100], ids=["earlier", "later but past", "now", "in the future"])
def test_a_click_follows_its_impression_when_an_end_that_has_passed_is_moved(new_end):
    history = SiftedHistory()
    move_end(history, to_minute=10, now_minute=0)
    add(history, shown_minute=9)
    add(history, shown_minute=15)
    add(history, shown_minute=9, clicked_minute=20)

    move_end(history, to_minute=new_end, now_minute=30)
    add(history, shown_minute=15, clicked_minute=31)

    assert history.shown_and_clicked().ravel().tolist() == [1, 1]
    assert history.apart[AFTER_END].shown_and_clicked().ravel().tolist() == [1, 1]


@pytest.mark.parametrize(("new_end", "used"), [(6, 1), (20, 3)], ids=["earlier", "later"])
def test_an_end_that_has_yet_to_come_is_simply_replaced(new_end, used):
    history = SiftedHistory()
    move_end(history, to_minute=10, now_minute=0)
    move_end(history, to_minute=new_end, now_minute=1)
    for minute in (5, 8, 15, 25):
        add(history, shown_minute=minute)
    assert history.shown_and_clicked().ravel().tolist() == [used, 0]
