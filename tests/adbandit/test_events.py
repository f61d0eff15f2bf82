"""The client sends an order or a refund only if the workers would take it."""

from itertools import product

import pytest

from adbandit import _events
from consumer.config.settings import Settings
from consumer.decoding.decoder import decoders
from tests.consumer.decoding.records import batch
from tests.support.rigs import click


def test_it_refuses_exactly_the_conversions_that_the_workers_would():
    decode = decoders(Settings(conversions_topic="conversions"))["conversions"]
    options = {
        "impression_id": [None, 0],
        "conversion_id": [None, 0],
        "value": [None, 0, 5, -5, "-0.0000001"],
        "currency": [None, "eur", "12$"],
        "customer": [None, "", 0],
        "refund_id": [None, 0],
    }
    for values in product(*options.values()):
        fields = dict(zip(options, values, strict=True))
        by_hand = click(fields["impression_id"], **{name: fields[name] for name in list(fields)[1:]})
        rows, rejects = decode(batch([(by_hand, [])]))
        if rejects:
            with pytest.raises(ValueError, match=r"needs|must be"):
                _events.conversion("summer", **fields)
        else:
            sent = decode(batch([(_events.conversion("summer", **fields), [])])).rows
            sent["time"] = rows["time"]
            assert sent.tolist() == rows.tolist(), fields


@pytest.mark.parametrize("customer", [1.5, True, b"c", "c" * 1025, "\ud800"])
def test_a_customer_that_is_no_id_is_refused(customer):
    with pytest.raises(ValueError, match="customer must be"):
        _events.conversion(None, None, None, 5, None, customer)


def test_a_click_still_needs_its_impression():
    with pytest.raises(ValueError, match="impression_id must be"):
        _events.click("summer", None)
