"""Which features matter, which ad leads in each segment, and what context has earned.

The policy opens a term at even odds, and so opens one falsely in many campaigns. A claim needs a Bayes factor that, by
Ville's inequality, a term without effects ever reaches with a chance of at most its part of alpha.
"""

from collections import Counter
from dataclasses import dataclass
from math import log
from typing import NamedTuple

import numpy as np

from policies.bandits.adaptive.policy import posterior
from policies.context.advice import fair, fit_clicks
from policies.context.effects import scores_of, weigh
from policies.context.fit import SegmentFit
from policies.context.slots import split_by_slot
from policies.counts.evidence import TINY, Counts, Floats, PolicyFault, Term, Timeline
from policies.inference.rates import ALPHA

MODEL_ERROR = 0.012  # No cell is taken to tell its log rate better than this, however many clicks it has.
SPARE_LOG_ODDS = 1.0  # For the normal approximation, and for the factors that are fitted and not integrated.
DISAGREE_Z = 1.64
EARNED_ERROR = 0.1  # The share by which the model may misjudge what context earned.


class Earned(NamedTuple):
    """By period, the clicks over those that the same ads would have had on a random part of the audience."""

    shown: Floats  # By the features that are shown to matter.
    at_most: Floats  # With those that the policy only suspects.
    variance: float  # Of the log of `shown`.

    def of_periods(self, periods: Counts) -> "Earned":
        return Earned(self.shown[periods], self.at_most[periods], self.variance)


class Leaders(NamedTuple):
    by_term: dict[Term, Counts]  # By code, a place among the contenders. Only for the terms that matter.
    disagreeing: list[Term]


@dataclass(frozen=True)
class Audience:
    fit: SegmentFit
    timeline: Timeline  # Adjusted for the audience that each ad had.
    matters: list[Term]

    @classmethod
    def of(cls, timeline: Timeline) -> "Audience | None":
        if not (fit := fit_clicks(timeline)):
            return None
        matters = [term for term in fit.open if _log_factor(fit, term) > _least_log_factor(fit, term)]
        return cls(fit, fair(timeline, fit, matters)._replace(by_slot=split_by_slot(timeline, fit)), matters)

    def earned(self) -> Earned:
        assert self.timeline.segments
        fit, shown = self.fit, self.timeline.impressions
        base, claimed, suspected = (
            (shown * fit.worth(terms)[self.timeline.segments.epochs]).sum(axis=1) + TINY
            for terms in ([], self.matters, fit.open)
        )
        variance = 0.0
        for term in self.matters:
            part = fit.parts[term]
            weights = fit.audience(term)[..., None] * np.exp(part.effects) / shown.shape[1]
            variance += float((weights**2 * part.variances).sum())
        ratio = claimed.sum() / base.sum()
        return Earned(claimed / base, suspected / base, variance + (EARNED_ERROR * log(ratio)) ** 2)

    def leaders(self, contenders: Counts) -> Leaders:
        leaders = Leaders({}, [])
        if not self.matters or len(contenders) < 2:
            return leaders
        contest = self.timeline.of_ads(contenders)
        if not contest.clicks.any():
            return leaders
        try:
            a, b, sharpness, *_ = posterior(contest)
        except PolicyFault:  # The verdict is withheld then too.
            return leaders
        overall = np.log(a / (a + b))
        best = [int(overall.argmax())]
        for term in self.matters:
            means, variances = self._log_rates(term, contenders, overall, sharpness / a)
            leaders.by_term[term] = means.argmax(axis=-1)
            z_over_best = (means - means[..., best]) / np.sqrt(variances + variances[..., best])
            with_values = (slice(1, None),) * len(term)
            if z_over_best[with_values].max() > DISAGREE_Z:
                leaders.disagreeing.append(term)
        return leaders

    def _log_rates(self, term: Term, contenders: Counts, means: Floats, variances: Floats) -> tuple[Floats, Floats]:
        """Takes their means and variances over the whole audience, and returns them by segment and contender."""
        part = self.fit.parts[term]
        assert part.variances is not None
        means = means + part.effects[..., contenders]
        if len(term) == 2:  # A pair's effects come on top of those of its two features.
            for axis, place in enumerate(term):
                single = self.fit.parts[place,].effects[: means.shape[axis], contenders]
                means = means + np.expand_dims(single, 1 - axis)
        return means, variances + part.variances[..., contenders]


def _least_log_factor(fit: SegmentFit, term: Term) -> float:
    """Alpha is divided between the features and the pairs, and then evenly within each."""
    terms_by_size = Counter(map(len, fit.parts))
    return log(len(terms_by_size) * terms_by_size[len(term)] / ALPHA) + SPARE_LOG_ODDS


def _log_factor(fit: SegmentFit, term: Term) -> float:
    wins, expected = fit.without_effects(term)
    trust = 1 / (1 + MODEL_ERROR**2 * expected)
    return weigh(scores_of(wins, expected, 0 * expected) * trust, expected * trust).log_factor
