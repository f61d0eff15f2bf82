"""A holdout that is shown the control. docs/drawing.md gives the same steps for other languages.

It is published under a key of its own, beside a `holdout` of 0 and `weights` that include its share. A reader that does
not know the key then marks no impression as held out, and yet shows every ad as often as the others do.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple, Self

from adbandit._rule import Rule, Weights, require_shares


class ControlHoldout(NamedTuple):
    ad: str
    share: float  # Of the visitors who may be shown that ad.

    @classmethod
    def read(cls, published: Mapping[str, Any]) -> Self:
        holdout = cls(published["ad"], float(published["holdout"]))
        require_shares([holdout.share])
        if not isinstance(holdout.ad, str):
            raise TypeError
        return holdout

    def published(self) -> dict[str, Any]:
        return {"ad": self.ad, "holdout": self.share}

    def overall(self, ad: str, weight: float) -> float:
        """An ad's share of all the traffic, given its weight outside the holdout."""
        return (1 - self.share) * weight + (self.share if ad == self.ad else 0)

    def outside(self, ad: str, overall: float) -> float:
        """The reverse of `overall`."""
        left = overall - self.share if ad == self.ad else overall
        return min(max(left, 0) / (1 - self.share), 1) if self.share < 1 else 0

    def added_to(self, weights: Weights) -> Weights:
        if self.ad not in weights:
            return weights
        return {ad: self.overall(ad, weight) for ad, weight in weights.items()}

    def taken_from(self, weights: Weights) -> Weights:
        if self.ad not in weights:
            return weights
        return {ad: self.outside(ad, weight) for ad, weight in weights.items()}

    def rule_outside(self, rule: Rule) -> Rule:
        """Caps are on all the traffic, so the rest of it gets what the holdout leaves of them."""
        if not rule.caps:
            return rule
        return replace(rule, caps={ad: self.outside(ad, cap) for ad, cap in rule.caps.items()})
