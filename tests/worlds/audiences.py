"""Worlds in which visitors differ. A cell is one value of every feature."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from policies.counts.evidence import Counts, Floats

ADS, BATCHES, BATCH, RATE = 10, 200, 2000, 0.02
_BY_RANK = 1 / np.arange(1, 21)
MIXES = {
    "device": np.array([0.55, 0.35, 0.1]),
    "country": _BY_RANK / _BY_RANK.sum(),
    "placement": np.array([0.4, 0.3, 0.2, 0.1]),
    "noise": np.array([0.5, 0.5]),
}
NAMES = ("irrelevant", "base", "one", "additive", "pair", "simpson", "segment change", "late clicks")


@dataclass(frozen=True)
class Population:
    features: list[str]
    cells: Counts  # By cell and feature, the number of its value.
    rates: Floats  # By cell and ad.
    shares: Floats  # Of the traffic, by cell.
    first_shares: Floats | None = None  # The mix moves from these to the shares over the first half.
    later_rates: Floats | None = None  # Those of the second half.
    click_delay_seconds: float = 0
    batches: int = BATCHES
    batch: int = BATCH

    def at(self, number: int) -> tuple[Floats, Floats]:
        """The shares and the rates in a batch."""
        left = max(0, 1 - 2 * number / self.batches)
        shares = self.shares if self.first_shares is None else left * self.first_shares + (1 - left) * self.shares
        return shares, self.rates if left or self.later_rates is None else self.later_rates


def population(name: str, run: int, ad_spread: float = 0.3) -> Population:
    """Log rates are built as arrays with an axis for each feature, and then one for the ads."""
    random, sizes = np.random.default_rng([run, 0]), [len(mix) for mix in MIXES.values()]

    def varying(spread: float, *features: int, by_ad: bool = True) -> Floats:
        shape = [size if feature in features else 1 for feature, size in enumerate(sizes)]
        return random.normal(0, spread, [*shape, ADS if by_ad else 1])

    def shares(**changed: list[float]) -> Floats:
        return np.ravel(reduce(np.multiply.outer, (MIXES | changed).values()))

    ads = varying(ad_spread)
    base = sum(varying(0.5, feature, by_ad=False) for feature in range(3)) * (name != "irrelevant")
    mix, first_mix = shares(), None
    if name in ("one", "segment change", "late clicks"):
        ads = ads + varying(0.3, 0)
    elif name == "additive":
        ads = ads + sum(varying(0.2, feature) for feature in range(3))
    elif name == "pair":  # Neither feature says anything alone.
        both = varying(0.4, 0, 2)
        both -= np.average(both, 0, MIXES["device"], keepdims=True)
        ads = ads + both - np.average(both, 2, MIXES["placement"], keepdims=True)
    elif name == "simpson":
        base = np.log([0.3, 1, 3]).reshape(3, 1, 1, 1, 1)
        mix, first_mix = shares(device=[0.7, 0.2, 0.1]), shares(device=[0.1, 0.2, 0.7])
    base = np.exp(np.broadcast_to(base, [*sizes, 1])).reshape(-1, 1)
    base = base / ((mix if first_mix is None else 0.75 * mix + 0.25 * first_mix) @ base)
    rates = np.minimum(RATE * base * np.exp(np.broadcast_to(ads, [*sizes, ADS])).reshape(-1, ADS), 0.9)
    world = Population(list(MIXES), np.indices(sizes).reshape(len(sizes), -1).T, rates, mix, first_mix)
    if name == "segment change":  # On the commonest device, the ads trade places.
        later = np.where(world.cells[:, :1] == 0, rates[:, random.permutation(ADS)], rates)
        return replace(world, later_rates=later)
    return replace(world, click_delay_seconds=600 * (name == "late clicks"))
