"""Draws ads from weights. docs/drawing.md gives the same rules for other languages.

A key is given its ads by weighted rendezvous hashing (Schindelhauer and Schomaker, 2005). The key and each ad hash to
a number u between 0 and 1, and the ads are ranked by log(u) / weight. Since -log(u) / weight is exponential with the
weight as its rate, an ad comes first in exact proportion to its weight, and so on down among those that are left. An
ad's score depends on no other ad, which is why so few keys move when the ads change.

Think of -log(u) as a clock that runs down at the speed of the ad's weight. What is left on the other clocks when one
runs out is exponential again, so the later slots of a page may go on from there with other weights.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import accumulate
from math import inf, log2
from random import getrandbits, random
from typing import Any

from xxhash import xxh3_64_intdigest as xxh3

from adbandit._control import ControlHoldout
from adbandit._rule import NOTHING, Rule, Weights

HOLDOUT_SEED, VISITOR_SEED = 1, 2  # Neither may depend on the hash that ranks a key's ads.
CERTAIN = 1.0  # Rounding can lift a lone ad's weight above this, which is no valid probability in an event.
STEP, LEAST = 2.0**-64, 2.0**-65
MOST_LISTS, LONGEST_KEPT_LIST = 32, 64  # The menus of so many lists of eligible ads are kept.


@dataclass(slots=True, unsafe_hash=True)  # A frozen one takes longer to make.
class Choice:
    """An ad that was drawn, with all that its impression has to say."""

    ad: str
    probability: float  # With which this call chose it, in the holdout or not.
    holdout: bool = False  # Whether the holdout chose it: as the control, or else from an even split.
    campaign: str | None = None
    _key: bytes | None = field(default=None, repr=False, compare=False)
    slot: int | None = None  # Its place on a page, from 1.
    context: Mapping[str, Any] | None = field(default=None, repr=False, compare=False)
    eligible: tuple[str, ...] | None = field(default=None, repr=False, compare=False)  # Those that it was drawn among.

    @property
    def visitor(self) -> str | None:
        """A hash of the key, which differs from campaign to campaign."""
        return None if self._key is None else f"{xxh3(self._key, VISITOR_SEED):016x}"


class Menu:
    """The ads that may be shown, ready to draw from."""

    is_narrowed = False  # Whether its impressions are to say which ads were eligible.
    # Each of these is made by the first call that needs it.
    _edges: tuple[list[str], list[float]] | None = None
    _even: "Menu | None" = None
    _lists: "tuple[frozenset[str], dict[tuple[str, ...], Menu]] | None" = None  # Its ads, and the menus among them.

    def __init__(
        self,
        campaign: str,
        rule: Rule,
        holdout: float,
        ads: tuple[str, ...],
        weights: Weights | None = None,
        control: ControlHoldout | None = None,
    ) -> None:
        """`holdout` is the share that is split evenly. The `weights` are those outside it, by default the rule's."""
        self.campaign, self.rule, self.holdout = campaign, rule, holdout
        self.ads = ads
        self.control = control if control and control.ad in ads else None  # Where it cannot be shown, none is held out.
        self.weights = weights or (self.control.rule_outside(rule) if self.control else rule).weights(ads)
        self._total = sum(weights.values()) if weights else 1.0

    def among(self, eligible: Iterable[str | int]) -> "Menu":
        if isinstance(eligible, str):
            raise TypeError("eligible must be a collection of ads, not one string")
        known, menus = self._lists = self._lists or (frozenset(self.ads), {})
        ads = listed = tuple([ad if type(ad) is str else str(ad) for ad in eligible])
        menu = menus.get(listed)
        if menu is None:
            if len(known.intersection(listed)) < len(listed):
                ads = tuple({ad: None for ad in listed if ad in known})
            is_whole = len(ads) == len(known)
            menu = Menu(self.campaign, self.rule, self.holdout, ads, self.weights if is_whole else None, self.control)
            menu.is_narrowed = not is_whole or len(ads) <= LONGEST_KEPT_LIST
            if len(menus) < MOST_LISTS and len(listed) <= LONGEST_KEPT_LIST:
                menus[listed] = menu
        return menu

    def one(self, key: str | int | None) -> Choice | None:
        if not self.ads:
            return None
        text, holdout = None if key is None else self._text_of(key), self.holdout
        if self.control:
            return self._one_with_control(self.control, text)
        held_out = holdout > 0 and _holds_out(text, holdout)
        ad = (self._evenly() if held_out else self)._draw(text)
        if ad == NOTHING:
            return None
        probability = self.weights[ad] / self._total
        if holdout:
            even = self._evenly().weights[ad] if self.rule.caps else 1 / len(self.ads)
            probability = (1 - holdout) * probability + holdout * even
        if probability > CERTAIN:
            probability = CERTAIN
        return Choice(ad, probability, held_out, self.campaign, text)

    def _one_with_control(self, control: ControlHoldout, text: bytes | None) -> Choice | None:
        held_out = _holds_out(text, control.share)
        ad = control.ad if held_out else self._draw(text)
        if ad == NOTHING:
            return None
        probability = control.overall(ad, self.weights[ad] / self._total)
        if probability > CERTAIN:
            probability = CERTAIN
        return Choice(ad, probability, held_out, self.campaign, text)

    def many(self, count: int, key: str | int | None) -> list[Choice]:
        text = self._text_of(key)
        seed = getrandbits(64) if text is None else xxh3(text)
        if self.control:
            return self._many_with_control(self.control, count, text, seed)
        held_out = self.holdout > 0 and _holds_out(text, self.holdout)
        slots = self._slots(seed, held_out)
        page, evenly = [], self.holdout  # The chance that the page is in the holdout, given its ads so far.
        for slot, (ad, weighted, even) in zip(range(1, count + 1), slots, strict=False):
            probability = (1 - evenly) * weighted + evenly * even
            page.append(Choice(ad, min(probability, CERTAIN), held_out, self.campaign, text, slot))
            evenly = evenly and evenly * even / probability
        return page

    def _many_with_control(self, control: ControlHoldout, count: int, text: bytes | None, seed: int) -> list[Choice]:
        """The holdout decides only the first slot. The page then goes on as any does that starts with the control."""
        held_out = _holds_out(text, control.share)
        slots = self._slots(seed, held_out=False, first=control.ad if held_out else None)
        page = [
            Choice(ad, min(chance, CERTAIN), False, self.campaign, text, slot)
            for slot, (ad, chance, _) in zip(range(1, count + 1), slots, strict=False)
        ]
        if page:
            page[0].probability = control.overall(page[0].ad, page[0].probability)
            page[0].holdout = held_out
        return page

    def _slots(self, seed: int, held_out: bool, first: str | None = None) -> Iterator[tuple[str, float, float]]:
        """Each slot's ad, with its chance of that slot outside an even holdout and within it."""
        ads, rule, weights = self.ads, self.rule, self.weights
        clocks = {ad: -log2(xxh3(ad.encode(), seed) * STEP + LEAST) for ad in (*ads, NOTHING)}
        while ads:
            evens = rule.even_weights(ads) if self.holdout else weights
            speeds = evens if held_out else weights
            race = sorted([(clocks[ad] / speed, ad) for ad, speed in speeds.items() if speed and ad != first])
            if first is not None:
                race.insert(0, (0.0, first))
                first = None
            total = left = sum(weights.values())
            even_left = 1.0
            for elapsed, ad in race:  # noqa: B007
                if ad == NOTHING:
                    return
                yield ad, weights[ad] / left, evens[ad] / even_left if self.holdout else 0
                left, even_left = left - weights[ad], even_left - evens[ad]
                del clocks[ad]
                # What is left of the weights now says too little of the next-best ad. Scaling it would also pass caps.
                if left < total / 2 or rule.caps:
                    break
            clocks = {ad: clock - elapsed * speeds.get(ad, 0) for ad, clock in clocks.items()}
            ads = tuple([ad for ad in ads if ad in clocks])
            weights = rule.weights(ads)

    def _draw(self, text: bytes | None) -> str:
        if text is None:
            ads, edges = self._edges = self._edges or (list(self.weights), list(accumulate(self.weights.values())))
            return ads[bisect_right(edges, random() * edges[-1])]
        seed, best, highest = xxh3(text), NOTHING, -inf
        for ad, weight in self.weights.items():
            if weight:
                score = log2(xxh3(ad.encode(), seed) * STEP + LEAST) / weight
                if score > highest:
                    best, highest = ad, score
        return best

    def _evenly(self) -> "Menu":
        if self._even is None:
            self._even = Menu(self.campaign, self.rule, 0, self.ads, self.rule.even_weights(self.ads))
        return self._even

    def _text_of(self, key: str | int | None) -> bytes | None:
        return f"{self.campaign}\0{key}".encode("utf-8", "surrogatepass") if key or key == 0 else None


def _holds_out(text: bytes | None, share: float) -> bool:
    return (random() if text is None else (xxh3(text, HOLDOUT_SEED) >> 11) / 2**53) < share
