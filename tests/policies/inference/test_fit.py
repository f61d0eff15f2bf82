import numpy as np
import pytest

from policies.counts.evidence import Timeline
from policies.inference.fit import fit
from policies.inference.observations import Observations


def fitted(impressions, clicks):
    return fit(Observations.of(Timeline(np.array(impressions, float), np.array(clicks, float))), strength=1)


def test_clicks_without_impressions_change_nothing():
    shown = [[1000, 1000], [0, 0], [0, 500]]
    found, expected = fitted(shown, [[20, 20], [50, 0], [7, 10]]), fitted(shown, [[20, 20], [0, 0], [0, 10]])
    assert found.quality == pytest.approx([1, 1])
    assert found.log_evidence == pytest.approx(expected.log_evidence)
