"""Two ads, of which the better one's rate suddenly falls far below the other's."""

import numpy as np

from policies.answers.answer import answer
from policies.answers.finding import Finding
from policies.bandits import adaptive
from policies.counts.history import NO_CLICK, History
from tests.worlds.weeks import MONDAY_MS

RATES = np.array([0.12, 0.1])


class Falling:
    """It begins with an even split in which both ads are healthy."""

    def __init__(self, seed: int, per_second: float, healthy_seconds: float) -> None:
        self.history, self._random = History(), np.random.default_rng([7, seed])
        self._per_second, self._now_ms = per_second, MONDAY_MS + seed % 3600 * 1000
        self.show(healthy_seconds, left=1)

    def show(self, seconds: float, left: float, weight: float = 0.5, rival_left: float = 1) -> None:
        """A has this weight, and `left` of its rate."""
        count, length_ms = round(seconds * self._per_second), round(seconds * 1000)
        shown_ms = self._now_ms + self._random.integers(length_ms, size=count)
        ads = (self._random.random(count) >= weight).astype(np.int64)
        is_clicked = self._random.random(count) < (RATES * [left, rival_left])[ads]
        self.history.add(ads, shown_ms, np.full(count, NO_CLICK))
        self.history.add(ads[is_clicked], shown_ms[is_clicked], 0 * ads[is_clicked])
        self._now_ms += length_ms

    def swing(self) -> None:
        """Both ads rise and fall together for eight minutes of an even split, and then A has its traffic."""
        for factor in np.exp(0.4 * np.sin(np.arange(12) * np.pi / 3)):
            self.show(40, left=factor, rival_left=factor)
        self.show(60, left=1, weight=0.99)

    def serve(self, steps: int, seconds: float, left: float, rival_left: float = 1) -> np.ndarray:
        """The policy chooses. Returns A's weight in each step."""
        weights = []
        for _ in range(steps):
            weights.append(self.weight())
            self.show(seconds, left, weights[-1], rival_left)
        return np.array(weights)

    def weight(self) -> float:
        return float(adaptive.weights(self.history.timeline(slice(None)).evidence())[0])

    def finding(self) -> Finding:
        timeline = self.history.timeline(slice(None))
        return answer("AB", timeline, np.ones(2, np.bool_), None, {}, with_gains=False).finding
