"""Plays a population with the worker's own statistics, its message and the client's rule, but no broker."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from adbandit._serving import Serving
from policies.answers.answer import Answers, answer
from policies.context.advice import advise
from policies.counts.evidence import Counts, Flags, Floats, Timeline
from policies.counts.history import NO_CLICK, History
from policies.counts.parts.segments import PLACES
from policies.serving.published import context
from producer_sim.worlds.arena import click_delays_ms
from producer_sim.worlds.underway import Underway, start_of
from tests.worlds.audiences import Population


class Visits(NamedTuple):
    """One batch, with an entry for each visitor."""

    cells: Counts
    ads: Counts
    clicked: Flags
    regret: float  # Against each cell's best ad.
    gain: float  # Over an even split.


def visits(world: Population, seed: int, weights: Callable[[], Floats]) -> Iterator[Visits]:
    """`weights` has a row for each cell, or one for all. Under one seed, policies meet the same visitors and luck."""
    random, count = np.random.default_rng([seed, 1]), world.rates.shape[1]
    luck = [np.random.default_rng([seed, 2, ad]) for ad in range(count)]
    for number in range(world.batches):
        shares, rates = world.at(number)
        cells = np.arange(len(shares)).repeat(random.multinomial(world.batch, shares))
        edges = np.broadcast_to(weights().cumsum(axis=-1), rates.shape)[cells]
        ads = (edges[:, :-1] < random.random((world.batch, 1))).sum(axis=1)
        chances = np.empty(world.batch)
        chances[ads.argsort(kind="stable")] = np.concatenate(
            [own.random(size) for own, size in zip(luck, np.bincount(ads, minlength=count).tolist(), strict=True)]
        )
        served = rates[cells, ads]
        best, even = rates.max(axis=1)[cells].sum(), rates.mean(axis=1)[cells].sum()
        yield Visits(cells, ads, chances < served, best - served.sum(), served.sum() - even)


class Campaign:
    def __init__(self, world: Population, seed: int, with_context: bool = True) -> None:
        self._world, self._seed = world, seed
        self.ads = [f"Ad {number + 1}" for number in range(world.rates.shape[1])]
        self.codes = np.zeros((len(world.cells), PLACES), np.uint8)
        self.codes[:, : len(world.features)] = (world.cells + 1) * with_context
        self.names = {
            place: (feature, [str(value) for value in range(world.cells[:, place].max() + 1)])
            for place, feature in enumerate(world.features)
        }
        self.history, self.regret, self.gain = History(), 0.0, 0.0
        self.history.widen(len(self.ads))

    @property
    def timeline(self) -> Timeline:
        return self.history.timeline(slice(None), self.names)

    def weights(self) -> Floats:
        if not (timeline := self.timeline).clicks.any():
            return np.full(len(self.ads), 1 / len(self.ads))
        advice = advise(timeline)
        if not (published := context(advice, self.ads, np.zeros(len(self.ads)), self.names)):
            return advice.weights
        client = Serving(
            {"campaign": "", "weights": dict(zip(self.ads, advice.weights.tolist(), strict=True)), "context": published}
        )
        places = sorted({place for term in advice.departures for place in term})
        keys = np.ravel_multi_index(tuple(self._world.cells[:, places].T), [256] * len(places))
        _, first, which = np.unique(keys, return_index=True, return_inverse=True)
        contexts = (dict(zip(self._world.features, cell, strict=True)) for cell in self._world.cells[first].tolist())
        menus = (client.menu(each).weights for each in contexts)
        return np.array([[weights[ad] for ad in self.ads] for weights in menus])[which]

    def answers(self) -> Answers:
        return answer(self.ads, self.timeline, np.ones(len(self.ads), np.bool_), None, self.names)

    def play(self) -> Iterator[int]:
        """Yields the number of each batch once it has been learned from."""
        random, underway = np.random.default_rng([self._seed, 3]), Underway()
        for number, (cells, ads, clicked, regret, gain) in enumerate(visits(self._world, self._seed, self.weights)):
            self.regret, self.gain, now_ms = self.regret + regret, self.gain + gain, start_of(number)
            shown = np.array([ads, 0 * ads + now_ms, 0 * ads + NO_CLICK, cells])
            delays_ms = click_delays_ms(random, self._world.click_delay_seconds, int(clicked.sum()))
            arrived = underway.pass_batch(number, ads[clicked], delays_ms, cells[clicked])
            ads, shown_ms, delays_ms, cells = np.hstack([shown, arrived])
            self.history.add(ads, shown_ms, delays_ms, codes=self.codes[cells])
            yield number


def regret(world: Population, seed: int, with_context: bool) -> float:
    campaign = Campaign(world, seed, with_context)
    for _ in campaign.play():
        pass
    return campaign.regret
