from dataclasses import asdict, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from policies.counts.history import NO_CLICK, History
from producer_sim.worlds.underway import START_MS
from tests.support.rigs import T0, MemoryApp, click, impression


@given(st.integers(0, 1000), st.sampled_from([10**5, 10**8, 10**11]))
def test_a_history_is_the_same_in_any_order_and_batches(seed, span_ms):
    random = np.random.default_rng(seed)
    events = np.array(
        [
            random.integers(0, 3, 400),
            START_MS + random.integers(0, span_ms, 400),
            random.choice([NO_CLICK, 0, 7000], 400),
        ]
    )
    events = np.vstack([events, np.ones(400, int), random.integers(0, 2**13, 400)])  # Repeats and tags.
    whole, pieces = History(), History()
    whole.add(*events)
    ordered = events[:, np.argsort(events[1]) if seed % 2 else random.permutation(400)]
    for piece in np.array_split(ordered, random.integers(2, 40), axis=1):
        pieces.add(*piece)
    np.testing.assert_equal(asdict(replace(whole, parts={})), asdict(replace(pieces, parts={})))
    np.testing.assert_equal(whole.tables(), pieces.tables())
    assert np.array_equal(whole.lengths, pieces.lengths)
    assert whole.counts.sum() == 400
    assert len(whole.starts) < 200


def test_a_backlog_teaches_what_live_traffic_did_despite_outliers_and_a_restart():
    live, backlog = MemoryApp(), MemoryApp()
    for app in (live, backlog):
        app.apply()
    for minute in range(60):
        now, ids = T0 + minute * 60_000, range(minute * 100, minute * 100 + 100)
        shown = [impression(n, "AB"[n % 2], timestamp=now) for n in ids]
        # Exactly 20% and 21%, which is close enough for the weights to show any difference in what was learned.
        clicks = [click(n, timestamp=now + 40_000) for n in ids if n % 100 < 20 or n % 200 == 21]
        for app in (live, backlog):
            app.clock.sleep(60)
            app.send(shown, clicks)
        live.step(3)
        if minute == 30:
            live.kill()
    backlog.step()
    weights = live.recommendation()["weights"]
    assert live.recommendation()["policy"] == "adaptive"
    assert 0.01 < weights["A"] < 0.99
    assert backlog.recommendation()["weights"] == weights
    live.feed([impression(-n, "AB"[n % 2], timestamp="2099-01-01T00:00:00Z") for n in range(1, 21)])
    assert live.recommendation()["weights"] == pytest.approx(weights, abs=0.05)
