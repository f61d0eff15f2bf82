"""Draws ads from weights. docs/serving.md gives the same rules for other languages.

A key is given its ads by weighted rendezvous hashing (Schindelhauer and Schomaker, 2005). The key and each ad hash to
a number u between 0 and 1, and the ads are ranked by log(u) / weight. Since -log(u) / weight is exponential with the
weight as its rate, an ad comes first in exact proportion to its weight, and so on down among those that are left. An
ad's score depends on no other ad, which is why so few keys move when the ads change.
"""

from bisect import bisect_right
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import accumulate
from math import inf, log2
from random import getrandbits, random
from typing import Any

from xxhash import xxh3_64_intdigest as xxh3

HOLDOUT_SEED, VISITOR_SEED = 1, 2  # Neither may depend on the hash that ranks a key's ads.
STEP, LEAST = 2.0**-64, 2.0**-65


@dataclass(slots=True, unsafe_hash=True)  # Not frozen, which would double the time of a draw.
class Choice:
    """An ad that was drawn, with all that its impression has to say."""

    ad: str
    probability: float  # With which this call chose it, in the holdout or not.
    holdout: bool = False  # Whether it was drawn from the even split that the gain is measured against.
    campaign: str | None = None
    _key: bytes | None = field(default=None, repr=False, compare=False)
    slot: int | None = None  # Its place on a page, from 1.
    context: Mapping[str, Any] | None = field(default=None, repr=False, compare=False)

    @property
    def visitor(self) -> str | None:
        """A hash of the key, which differs from campaign to campaign."""
        return None if self._key is None else f"{xxh3(self._key, VISITOR_SEED):016x}"


class Menu:
    """The ads that may be shown, ready to draw from."""

    __slots__ = ("_edges", "_scored", "_total", "ads", "campaign", "holdout", "weights")

    def __init__(self, campaign: str, weights: dict[str, float], holdout: float) -> None:
        if not (total := sum(weights.values())):
            weights, total = dict.fromkeys(weights, 1.0), len(weights)
        self.campaign, self.weights, self.holdout, self._total = campaign, weights, holdout, total
        self.ads = list(weights)
        self._edges: list[float] = []  # Each of these two is filled by the first draw that needs it.
        self._scored: list[tuple[bytes, float]] = []

    def among(self, eligible: Iterable[str | int]) -> "Menu":
        if isinstance(eligible, str):
            raise TypeError("eligible must be a collection of ads, not one string")
        weights = self.weights
        return Menu(self.campaign, {ad: weights[ad] for ad in map(str, eligible) if ad in weights}, self.holdout)

    def one(self, key: str | int | None) -> Choice | None:
        if not (ads := self.ads):
            return None
        text, holdout = self._text_of(key), self.holdout
        held_out = holdout > 0 and self._holds_out(text)
        if text is not None:
            scores = self._scores(xxh3(text), held_out)
            ad = ads[scores.index(max(scores))]
        elif held_out:
            ad = ads[int(random() * len(ads))]
        else:
            edges = self._edges = self._edges or list(accumulate(self.weights.values()))
            ad = ads[bisect_right(edges, random() * edges[-1])]
        probability = (1 - holdout) * self.weights[ad] / self._total + holdout / len(ads)
        return Choice(ad, probability, held_out, self.campaign, text)

    def many(self, count: int, key: str | int | None) -> list[Choice]:
        text = self._text_of(key)
        held_out = self.holdout > 0 and self._holds_out(text)
        seed = getrandbits(64) if text is None else xxh3(text)
        # The even scores put the ads without weight in order.
        ranked = sorted(
            zip(self._scores(seed, held_out), self._scores(seed, True), self.ads, strict=True), reverse=True
        )
        ads = [ad for _, _, ad in ranked]
        weights_left = [*accumulate(self.weights[ad] for ad in reversed(ads))][::-1]
        page, evenly = [], self.holdout  # The chance that the page is in the holdout, given its ads so far.
        for place, ad in enumerate(ads[:count]):
            even = 1 / (len(ads) - place)
            weighted = self.weights[ad] / weights_left[place] if weights_left[place] else even
            probability = (1 - evenly) * weighted + evenly * even
            page.append(Choice(ad, probability, held_out, self.campaign, text, slot=place + 1))
            evenly = evenly and evenly * even / probability
        return page

    def _text_of(self, key: str | int | None) -> bytes | None:
        return (
            None if key is None or (not key and key != 0) else f"{self.campaign}\0{key}".encode(errors="surrogatepass")
        )

    def _holds_out(self, text: bytes | None) -> bool:
        return (random() if text is None else (xxh3(text, HOLDOUT_SEED) >> 11) / 2**53) < self.holdout

    def _scores(self, seed: int, evenly: bool) -> list[float]:
        scored = self._scored = self._scored or [(ad.encode(), weight) for ad, weight in self.weights.items()]
        if evenly:
            return [xxh3(ad, seed) for ad, _ in scored]
        return [log2(xxh3(ad, seed) * STEP + LEAST) / weight if weight else -inf for ad, weight in scored]
