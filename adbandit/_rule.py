"""Works out the weights among the ads that may be shown. docs/drawing.md gives the same steps for other languages."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from math import exp, inf, sqrt
from typing import Any

Weights = dict[str, float]
Spread = Callable[[Sequence[str], float], Weights]  # Divides an amount among some ads.

NOTHING = ""  # Among weights, it has the share that caps leave to no ad. No ad has this name.
ROUNDING = 1e-9
MILLIONTHS = 1_000_000
FEW_ADS = 64  # With no more, the odds of any two are kept once they are known.


@dataclass(slots=True)
class Rule:
    shares: Weights  # What the policy gives each ad while all may be shown, before floors and caps.
    means: Mapping[str, float] = field(default_factory=dict)  # Of each ad's log rate. Empty if nothing is believed.
    variances: Mapping[str, float] = field(default_factory=dict)
    doubts: Mapping[str, float] | None = None  # The further error in comparing two ads is the gap between theirs.
    even_share: float = 0
    on_trial: Collection[str] = ()
    floors: Weights = field(default_factory=dict)
    caps: Weights = field(default_factory=dict)
    fixed: Collection[str] = ()  # Ads that give up none of their share for the floors of others.
    _odds_by_leader: dict[str, Weights] = field(default_factory=dict)

    def weights(self, ads: Sequence[str]) -> Weights:
        """They add up to 1, unless there are no ads."""
        if not ads:
            return {}
        if not (self.caps or self.floors or self.on_trial):
            return self._spread(ads, 1.0)
        weights, capped = _within(self._caps_among(ads), ads, self._spread)
        if self.floors:
            floors = {ad: min(self.floors[ad], self.caps.get(ad, 1)) for ad in ads if ad in self.floors}
            weights = _with_floors(weights, floors, kept=[ad for ad in ads if ad in capped or ad in self.fixed])
        return _with_the_rest(weights)

    def even_weights(self, ads: Sequence[str]) -> Weights:
        """Those of the holdout, which only caps make uneven."""
        return _with_the_rest(_within(self.caps, ads, _evenly)[0])

    def by_belief(self, ads: Sequence[str], amount: float) -> Weights:
        """Divides the amount by about each ad's chance of being the best of these."""
        odds = self._odds(max(ads, key=self.means.__getitem__), ads)
        scale, even = amount * (1 - self.even_share) / sum(odds.values()), amount * self.even_share / len(ads)
        return {ad: own * scale + even for ad, own in odds.items()}

    def _spread(self, ads: Sequence[str], amount: float) -> Weights:
        """Each ad keeps its share, and those of the others go to the likely best. So few keys move when one leaves."""
        shares, means = self.shares, self.means
        kept, leader, highest = 0.0, ads[0], -inf
        for ad in ads:  # One plain loop is the fastest way to both.
            kept += shares[ad]
            if means and means[ad] > highest:
                leader, highest = ad, means[ad]
        freed = amount - kept
        if not means or freed <= ROUNDING:
            return {ad: shares[ad] / kept * amount for ad in ads} if kept else _evenly(ads, amount)
        odds = self._odds_by_leader.get(leader) or self._odds_to_keep(leader, ads)
        total = 0.0
        for ad in ads:
            total += odds[ad]
        scale, even = freed * (1.0 - self.even_share) / total, freed * self.even_share / len(ads)
        weights = {}
        for ad in ads:
            weights[ad] = shares[ad] + odds[ad] * scale + even
        return weights

    def _odds_to_keep(self, leader: str, ads: Sequence[str]) -> Weights:
        if len(self.shares) > FEW_ADS:
            return self._odds(leader, ads)
        self._odds_by_leader[leader] = self._odds(leader, self.shares)
        return self._odds_by_leader[leader]

    def _odds(self, leader: str, ads: Iterable[str]) -> Weights:
        """Of each ad being better than the leader."""
        means, variances, doubts, odds = self.means, self.variances, self.doubts, {}
        mean, variance = means[leader], variances[leader]
        for ad in ads:
            doubt = doubts[ad] - doubts[leader] if doubts else 0
            z = (mean - means[ad]) / sqrt(variance + variances[ad] + doubt * doubt)
            odds[ad] = exp(-z - z * z / 2)
        return odds

    def _caps_among(self, ads: Sequence[str]) -> Weights:
        """An ad on trial is held to an even share, as long as another can take the rest."""
        on_trial = [ad for ad in ads if ad in self.on_trial]
        if not on_trial or all(ad in self.on_trial or ad in self.caps for ad in ads):
            return self.caps
        return self.caps | {ad: min(max(self.shares[ad], 1 / len(ads)), self.caps.get(ad, 1)) for ad in on_trial}


def _evenly(ads: Sequence[str], amount: float) -> Weights:
    return dict.fromkeys(ads, amount / len(ads))


def _within(caps: Weights, ads: Sequence[str], spread: Spread) -> tuple[Weights, Weights]:
    """Returns the weights of all the ads, and of those among them that are at their caps."""
    capped: Weights = {}
    while ads:
        weights = spread(ads, max(1 - sum(capped.values()), 0))
        over = {ad: caps[ad] for ad in ads if ad in caps and weights[ad] > caps[ad]}
        if not over:
            return weights | capped, capped
        capped |= over
        ads = [ad for ad in ads if ad not in over]
    return dict(capped), capped


def _with_floors(weights: Weights, floors: Weights, kept: Collection[str]) -> Weights:
    """Ads below their floor get exactly that. Those that are `kept` pay for it only if the others cannot."""
    held = {ad: max(weights[ad], floors.get(ad, 0)) for ad in kept}
    while True:
        left = 1 - sum(held.values())
        if left < -ROUNDING and kept:
            return _with_floors(weights, floors, kept=())
        free = {ad: weight for ad, weight in weights.items() if ad not in held}
        total = sum(free.values())
        scale = max(left, 0) / total if total > max(left, 0) else 1
        short = {ad: floors[ad] for ad, weight in free.items() if weight * scale < floors.get(ad, 0)}
        if not short:
            return {ad: weight * scale for ad, weight in free.items()} | held
        held |= short


def _with_the_rest(weights: Weights) -> Weights:
    rest = 1 - sum(weights.values())
    return weights | {NOTHING: rest} if rest > ROUNDING else weights


def read_rule(published: Mapping[str, Any], ads: list[str], weights: Weights) -> Rule:
    """Takes a recommendation's `rule`, the ads in the order of its lists, and its `weights`."""

    def by_ad(key: str) -> dict[str, float]:
        return dict(zip(ads, map(float, published[key]), strict=True))

    if "shares" in published:
        millionths = by_ad("shares")
        total = sum(millionths.values()) or MILLIONTHS
        rule = Rule({ad: share / total for ad, share in millionths.items()})
        require_shares([*rule.shares.values()])
    else:
        rule = Rule(weights if len(weights) == len(ads) else {ad: weights.get(ad, 0) for ad in ads})
    if "means" in published:
        means, deviations = by_ad("means"), by_ad("deviations")
        rule.means, rule.variances = means, {ad: deviation * deviation for ad, deviation in deviations.items()}
        rule.doubts = by_ad("doubts") if "doubts" in published else None
        rule.even_share = float(published.get("even_share", 0))
        rule.on_trial = {ads[place] for place in published.get("on_trial", ())}
        numbers = [*means.values(), *deviations.values(), *(rule.doubts or {}).values()]
        if min(deviations.values(), default=1) < 1 or not sum(map(abs, numbers)) < 1e30:
            raise ValueError
    if "floors" in published:
        rule.floors = {ad: floor for ad, floor in by_ad("floors").items() if floor}
    limits = published.get("limits", {})
    rule.caps = {ad: float(own["max_weight"]) for ad, own in limits.items() if "max_weight" in own}
    require_shares([rule.even_share, *rule.floors.values(), *rule.caps.values()])
    return rule


def require_shares(numbers: list[float]) -> None:
    if not all(0 <= number <= 1 for number in numbers):
        raise ValueError
