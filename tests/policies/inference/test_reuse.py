import numpy as np
import pytest

from policies.counts.evidence import Draws, Timeline
from policies.inference.observations import Observations
from policies.inference.reuse import reusable, reusing


@reusable
def something_new(*arguments):
    return object()


def timeline(clicks=3.0, periods=2, **others):
    return Timeline(np.full((periods, 2), 10.0), np.full((periods, 2), clicks), **others)


def test_equal_arguments_get_the_earlier_result_also_from_an_outer_block():
    with reusing():
        first = something_new(timeline(), {"seen": Observations.of(timeline())})
        something_new(timeline(4.0), {})
        with reusing():
            assert something_new(timeline(), {"seen": Observations.of(timeline())}) is first


@pytest.mark.parametrize(
    "other",
    [
        timeline(clicks=4.0),
        timeline(periods=1),
        timeline(undated=1),
        timeline(worth=np.ones((2, 2))),
        timeline(draws=Draws(held_out=np.ones((2, 2)))),
    ],
)
def test_any_difference_is_worked_out_anew(other):
    with reusing():
        assert something_new({"key": timeline()}) is not something_new({"key": other})


def test_the_fields_of_a_dataclass_are_compared():
    with reusing():
        assert something_new(Observations.of(timeline())) is not something_new(Observations.of(timeline(4.0)))


def test_nothing_is_kept_for_the_next_campaign():
    with reusing():
        first = something_new(1)
    with reusing():
        assert something_new(1) is not first
    assert something_new(1) is not something_new(1)
