"""Orders by customer and their refunds, from the client to the results, on real Kafka."""

import pytest

from adbandit import Client
from tests.support.rigs import wait_for


def test_the_client_sends_orders_by_customer_and_refunds(app):
    app.with_conversions()
    app.apply({"summer": {"ads": ["A"], "view_window_seconds": 3600}})
    worker = app.start()
    names = {"bootstrap_servers", "app_id", *(f"{kind}_topic" for kind in app.settings.inputs)}
    with Client(**app.settings.model_dump(include=names)) as client:
        choice = wait_for(lambda: client.choose("summer"))
        client.click("summer", client.impression(choice, customer="c-17"))
        client.impression(choice, customer=18)
        client.conversion(customer="c-17", conversion_id="o-9", value=59.9)
        client.conversion("summer", customer="18", conversion_id="o-10", value=30)
        for refund_id in ("r-1", "r-2", "r-2"):
            client.conversion(conversion_id="o-9", refund_id=refund_id, value=-20)
        with pytest.raises(ValueError, match="needs an impression_id or a customer"):
            client.conversion("summer", value=5)
    app.wait_until_read(8)
    wait_for(lambda: app.sales() == {"A": (2, 49.9)})
    assert app.status()["campaigns"]["summer"]["ads"]["A"]["after_view"] == {"conversions": 1, "revenue": 30}
    wait_for(lambda: worker.metric("adbandit_revenue_after_view") == 30)
    assert "1 after a click, and 1 after a view" in " ".join(app.run("check").stdout.split())
