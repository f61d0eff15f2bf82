"""Runs a campaign impression by impression, and knows the truth that its answers should find."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from policies.answers.finding import Finding
from policies.answers.gains.gain import Gain, gain
from policies.answers.judging.over_time import find_for_campaign
from policies.counts.evidence import Counts, Floats, Timeline
from policies.counts.history import NO_CLICK, History
from policies.counts.tags import tag
from policies.serving.registry import POLICIES
from producer_sim.worlds.arena import DELAY_SIGMA, World, click_delays_ms
from producer_sim.worlds.underway import BATCH_MS, WINDOW_MS, Underway, start_of


@dataclass(frozen=True)
class Audience:
    """People who come back, keep their ad as a keyed `choose` lets them, and differ in how readily they click."""

    people: int = 50_000
    activity_sigma: float = 2.0  # Of the log of how often one comes. At 2, the top 1% make over a third of visits.
    eagerness_shape: float = 0.5  # Of a Gamma distribution with mean 1, which multiplies a person's click rates.
    logged: bool = True  # Whether impressions carry the visitor.


class Look(NamedTuple):
    """The campaign after a batch."""

    history: History
    served: int
    regret: float
    gains: list[float]  # Each batch's expected clicks, less those of an even split.
    world: World
    eagerness: float  # Of the whole audience, by how often each comes. It multiplies the world's rates.

    @property
    def timeline(self) -> Timeline:
        return self.history.timeline(slice(None))

    def finding(self) -> Finding:
        """The ads are named by their numbers."""
        ads = self.world.table.shape[1]
        return find_for_campaign(list(map(str, range(ads))), self.timeline, np.ones(ads, np.bool_), None)

    def gain(self) -> Gain | None:
        found = gain(self.timeline, np.ones(self.world.table.shape[1], np.bool_))
        return found if isinstance(found, Gain) else None

    @property
    def true_gain(self) -> float:
        """In the clicks that should have been counted by now."""
        if not (median_seconds := self.world.click_delay_seconds):
            return sum(self.gains)
        waited_ms = np.minimum(np.arange(len(self.gains), 0, -1) * BATCH_MS, WINDOW_MS)
        return float(ndtr(np.log(waited_ms / (1000 * median_seconds)) / DELAY_SIGMA) @ self.gains)


def looks(
    world: World,
    policy: str,
    seed: int,
    holdout: float = 0,
    with_probabilities: bool = False,
    audience: Audience | None = None,
) -> Iterator[Look]:
    random, history, ads = np.random.default_rng(seed), History(), world.table.shape[1]
    history.widen(ads)
    people = _People(audience, random)
    underway, regret, gains = Underway(), 0.0, []
    for number, rates in enumerate(world.table):
        live, weights, now_ms = world.live(number), np.zeros(ads), start_of(number)
        weights[live] = POLICIES[policy].weights(history.timeline(live).evidence())
        even = np.zeros(ads)
        even[live] = 1 / len(rates[live])

        ids, side_points, ad_points, eagerness = people.arrive(world.batch)
        held_out = side_points < holdout
        shown = np.where(held_out, _draw(even, ad_points), _draw(weights, ad_points))
        probabilities = ((1 - holdout) * weights + holdout * even)[shown] * with_probabilities
        tags = tag(ids, probabilities, held_out)
        [clicked] = (random.random(world.batch) < rates[shown] * eagerness).nonzero()
        regret += float((rates.max() - rates[shown]) @ eagerness)
        gains.append(float((rates[shown] - rates @ even) @ eagerness))

        delays_ms = click_delays_ms(random, world.click_delay_seconds, len(clicked))
        arrived = underway.pass_batch(number, shown[clicked], delays_ms, tags[clicked])
        kinds, repeats = np.unique(shown << 16 | tags, return_counts=True)  # Impressions that are alike go together.
        impressions = np.array([kinds >> 16, kinds * 0 + now_ms, kinds * 0 + NO_CLICK, kinds & 0xFFFF])
        which, shown_ms, waited_ms, tagged = np.hstack([impressions, arrived])
        repeats = np.append(repeats, np.ones(arrived.shape[1], np.int64))
        history.add(which, shown_ms, waited_ms, repeats, tagged.astype(np.uint16))
        yield Look(history, (number + 1) * world.batch, regret, gains, world, people.eagerness)


def until_named(run: Iterator[Look]) -> tuple[Look, int | None]:
    """The first look that names a winner, and that ad. Or else the last look."""
    for look in run:
        if winner := look.finding().winner:
            return look, int(winner)
    return look, None


def _draw(weights: Floats, points: Floats) -> Counts:
    edges = weights.cumsum()
    return edges.searchsorted(points * edges[-1], "right")


class _People:
    def __init__(self, audience: Audience | None, random: np.random.Generator) -> None:
        self._audience, self._random, self.eagerness = audience, random, 1.0
        if audience:
            activity = random.lognormal(0, audience.activity_sigma, audience.people)
            self._edges = activity.cumsum()
            eagerness = random.gamma(audience.eagerness_shape, 1 / audience.eagerness_shape, audience.people)
            self.eagerness = float(np.average(eagerness, weights=activity))
            self._traits = np.array([*random.random((2, audience.people)), eagerness])
            self._hashes = random.integers(1, 2**16, audience.people) * audience.logged

    def arrive(self, count: int) -> tuple[Counts, Floats, Floats, Floats]:
        """For each: a visitor's hash, the points that decide the holdout and the ad, and the eagerness to click."""
        if not self._audience:
            side_points, ad_points = self._random.random((2, count))
            return np.zeros(count, np.int64), side_points, ad_points, np.ones(count)
        who = self._edges.searchsorted(self._random.random(count) * self._edges[-1])
        side_points, ad_points, eagerness = self._traits[:, who]
        return self._hashes[who], side_points, ad_points, eagerness
