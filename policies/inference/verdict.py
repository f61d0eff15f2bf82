"""Whether an ad has won, the leading ads are tied, or it is still open."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from policies.counts.evidence import Counts, Flags, Floats
from policies.inference.fit import fit
from policies.inference.hazards.change_points import stretches
from policies.inference.hazards.falls import find_fall
from policies.inference.observations import Observations
from policies.inference.pairs import Pairs, compare_pairs
from policies.inference.rates import ALPHA

TIE_MARGIN = 0.05  # Ads are tied once their rates are shown to be within this share of each other.
LEADER_STRENGTH = 10  # In clicks. It keeps an ad with one lucky click from leading.
WHOLE = slice(0, None)

Outcome = Literal["winner", "tie", "open"]


@dataclass(frozen=True)
class Verdict:
    """Ads are given by their columns."""

    leader: int
    rivals: Counts  # The best first.
    pairs: Pairs  # The leader against each of them.
    since: int = 0  # The first stratum that it rests on. Later than 0 if the ads have changed against each other.
    doubted: bool = False  # The latest clicks favour another ad, so nothing is settled.
    overall: "Verdict | None" = None  # That of all the strata, if this one starts later.

    @property
    def beaten(self) -> Flags:
        return self.pairs.low > 0

    @property
    def tied(self) -> Flags:
        return ~self.beaten & (self.pairs.low > 1 / (1 + TIE_MARGIN) - 1) & (self.pairs.high < TIE_MARGIN)

    @property
    def unsettled(self) -> Flags:
        return ~self.beaten & ~self.tied

    @property
    def outcome(self) -> Outcome:
        if self.doubted or self.unsettled.any():
            return "open"
        return "tie" if self.tied.any() else "winner"

    def in_doubt(self) -> "Verdict":
        if self.overall and self.overall.leader == self.leader:
            return replace(self, doubted=True, overall=self.overall.in_doubt())
        return replace(self, doubted=True)

    def led_by(self, ad: int, observed: Observations) -> "Verdict":
        """The same ads, compared in these counts from the side of that one."""
        ads = np.append(self.leader, self.rivals)
        rivals = ads[ads != ad]
        return replace(self, leader=ad, rivals=rivals, pairs=compare_pairs(observed, ad, rivals, ALPHA / len(ads)))

    def impressions_needed(self, shares: Floats) -> float:
        """About how many more would settle it under this split, if the rates seen so far are the true ones.

        A pair is settled when its interval either leaves out 0 or fits within the margin, whichever comes first.
        The intervals reach about z standard errors each way. The result may be infinite, or NaN without clicks.
        """
        z_squared = 2 * np.log((len(self.rivals) + 1) / ALPHA) + 5
        pairs = Pairs._make(column[self.unsettled] for column in self.pairs)
        with np.errstate(divide="ignore", invalid="ignore"):
            gap = np.minimum(np.abs(np.log1p(pairs.lift)), 1)
            wanted = z_squared * pairs.variance / np.maximum(gap, TIE_MARGIN - gap) ** 2
            missing = np.maximum(wanted - pairs.shared, pairs.shared / 10) / pairs.both_eligible
            return float((missing * (1 / shares[self.leader] + 1 / shares[self.rivals[self.unsettled]])).max(initial=0))


def judge(observed: Observations, favoured: int | None = None) -> Verdict | None:
    """Among the ads that have been shown, or None if there are fewer than two.

    `favoured` is the ad that the latest clicks speak for. Nothing is settled against it.
    """
    shown = np.flatnonzero(observed.impressions.sum(axis=0))
    if len(shown) < 2:
        return None
    contest = observed.ads(shown)
    fallen = int(shown[fall.ad]) if (fall := find_fall(contest)) else None

    def of(strata: slice, with_spread: bool = True) -> Verdict:
        verdict = _judge_stretch(contest.strata(strata) if with_spread else contest.timeless())
        verdict = replace(verdict, leader=int(shown[verdict.leader]), rivals=shown[verdict.rivals], since=strata.start)
        is_unbeaten = not (verdict.pairs.high < 0).any()
        outdone = verdict.rivals if verdict.leader == fallen else verdict.rivals[verdict.beaten]
        return replace(verdict, doubted=is_unbeaten and favoured in outdone.tolist())

    verdict, parts = of(WHOLE), stretches(contest)
    if since := parts[-1].start:
        if verdict.unsettled.any() and _is_always_ahead(observed, verdict, parts):
            verdict = of(WHOLE, with_spread=False)
        # A change among the losers leaves the evidence for the leader good.
        recent = of(slice(since, None))
        if fallen is not None and fallen not in (recent.leader, verdict.leader):
            # All the strata together speak mostly of the time since the fall, when the rivals were shown again.
            return replace(recent, overall=verdict.led_by(fallen, observed))
        if recent.leader != verdict.leader or not recent.unsettled.any() or verdict.outcome == "tie":
            return replace(recent, overall=verdict)
    return verdict


def _is_always_ahead(observed: Observations, verdict: Verdict, parts: list[slice]) -> bool:
    """A gap that has only widened and narrowed is no reason for doubt."""
    (n1, k1), (n2, k2) = observed.beside(verdict.leader, verdict.rivals[verdict.unsettled])
    excess = (k1 * n2 - k2 * n1) / np.maximum(n1 + n2, 1)
    return bool((np.add.reduceat(excess, [part.start for part in parts]) >= 0).all())


def _judge_stretch(observed: Observations) -> Verdict:
    # Ads that never ran side by side have the same quality. Their plain rates then say who leads.
    rates = observed.clicks.sum(axis=0) / (observed.impressions.sum(axis=0) + 1)
    ranking = np.lexsort((-rates, -fit(observed, LEADER_STRENGTH).quality.round(9)))
    alpha = ALPHA / len(ranking)  # Any of the ads could be named wrongly, so each gets an equal part.
    pairs = compare_pairs(observed, ranking[0], ranking[1:], alpha)
    # The prior holds back an ad with few impressions. It leads if it has beaten the leader, or if no ad is behind that.
    is_ahead = pairs.lift < 0
    if (pairs.high < 0).any() or (is_ahead.any() and not (pairs.lift >= 0).any()):
        better = 1 + (pairs.high.argmin() if (pairs.high < 0).any() else is_ahead.argmax())
        ranking = np.append(ranking[better], np.delete(ranking, better))
        pairs = compare_pairs(observed, ranking[0], ranking[1:], alpha)
    return Verdict(int(ranking[0]), ranking[1:], pairs)
