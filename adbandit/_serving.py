"""Reads one recommendation, and gives the menu for a moment and a visitor."""

import math
import time
from bisect import bisect_right
from collections.abc import Mapping
from typing import Any, NamedTuple

from adbandit._context import Segments, Values
from adbandit._control import ControlHoldout
from adbandit._draw import Menu
from adbandit._rule import NOTHING, read_rule, require_shares

MOST_SEGMENTS = 512  # Whose menus are kept.
ALWAYS = (-math.inf, math.inf)


class Stretch(NamedTuple):
    """A time in which no ad starts or ends, with its menus."""

    start_ms: float
    end_ms: float
    overall: Menu
    by_segment: dict[Values, Menu]


class Serving:
    def __init__(self, message: Mapping[str, Any]) -> None:
        """Raises ValueError, TypeError or LookupError, among others, if it is not a recommendation."""
        self.campaign: str = message["campaign"]
        self._weights = {ad: float(weight) for ad, weight in sorted((message.get("weights") or {}).items())}
        self._holdout = float(message.get("holdout", 0))
        published = message.get("rule") or {}
        self.ads = sorted([*self._weights, *published.get("later", ())])
        "".join([self.campaign, *self.ads]).encode()  # Each must be text that can be hashed.
        if NOTHING in self.ads or len(set(self.ads)) < len(self.ads):
            raise ValueError
        require_shares([self._holdout])
        if min(self._weights.values(), default=0) < 0 or not sum(self._weights.values()) < math.inf:
            raise ValueError
        self._control = ControlHoldout.read(message["control"]) if message.get("control") else None
        if self._control:
            self._holdout, self._weights = 0, self._control.taken_from(self._weights)
        self.rule = read_rule(published, self.ads, self._weights)
        context = message.get("context") or published.get("context")
        self._segments = Segments(context, self.rule) if context else None

        self._campaign_dates = _dates(published)
        self._dates = {ad: _dates(limits) for ad, limits in published.get("limits", {}).items()}
        self._moments = sorted({*ALWAYS, *self._campaign_dates}.union(*self._dates.values()))
        self._has_dates = len(self._moments) > len(ALWAYS)
        self._stretch = self._stretch_at(time.time() * 1000)

    def menu(self, context: Mapping[str, Any] | None = None, now_ms: float | None = None) -> Menu:
        stretch = self._stretch
        if self._has_dates:
            now_ms = time.time() * 1000 if now_ms is None else now_ms
            if not stretch.start_ms <= now_ms < stretch.end_ms:
                stretch = self._stretch = self._stretch_at(now_ms)
        if not (context and self._segments):
            return stretch.overall
        values = self._segments.values_in(context)
        menu = stretch.by_segment.get(values)
        if menu is None:
            rule = self._segments.rule_for(values)
            if rule is None:
                return stretch.overall
            menu = Menu(self.campaign, rule, self._holdout, stretch.overall.ads, control=self._control)
            if len(stretch.by_segment) < MOST_SEGMENTS:
                stretch.by_segment[values] = menu
        return menu

    def _stretch_at(self, now_ms: float) -> Stretch:
        def holds(dates: tuple[float, float]) -> bool:
            return dates[0] <= now_ms < dates[1]

        ads = self.ads
        if self._has_dates:
            ads = [ad for ad in ads if holds(self._dates.get(ad, ALWAYS))] if holds(self._campaign_dates) else []
        as_published = not self.rule.caps and self._weights.keys() == set(ads) and any(self._weights.values())
        weights = self._weights if as_published else None
        menu = Menu(self.campaign, self.rule, self._holdout, tuple(ads), weights, self._control)
        following = bisect_right(self._moments, now_ms)
        return Stretch(self._moments[following - 1], self._moments[following], menu, {})


def _dates(holder: Mapping[str, Any]) -> tuple[float, float]:
    return (
        int(holder["starts"]) if "starts" in holder else -math.inf,
        int(holder["ends"]) if "ends" in holder else math.inf,
    )
