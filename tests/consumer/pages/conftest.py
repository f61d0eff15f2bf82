import pytest

from tests.support.pages import Pages, serve_a_day
from tests.support.rigs import MemoryApp


@pytest.fixture(scope="module")
def shop():
    """From 28 May 2026, five days with revenue, a holdout and segments. Old is removed on the third."""
    app, spec = MemoryApp(conversions_topic="conversions"), {"reward": "revenue", "holdout": 0.1, "min_weight": 0.3}
    spec["conversion_window_seconds"] = 3600
    rates = {"Sale": (0.5, 0.5), "=Plain": (0.1, 0.1), "Old": (0.1, 0.1)}
    for day in range(5):
        app.clock.sleep(86_400 * bool(day))
        app.apply({"shop": spec | {"ads": list(rates)[: 3 if day < 2 else 2], "context": ["device"]}})
        app.step()
        serve_a_day(app, "shop", rates, 600, value=40)
    return Pages(app).settle()
