"""Which ads a verdict is about, and its finding by their names."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from policies.answers.finding import Finding, Lack
from policies.answers.judging.chances import chance_in, with_chance
from policies.counts.evidence import Counts, Flags, Floats, Timeline
from policies.inference.hazards.change_points import stretches
from policies.inference.hazards.falls import find_fall
from policies.inference.observations import Observations
from policies.inference.pairs import Pairs, compare_pairs
from policies.inference.rates import ALPHA
from policies.inference.verdict import Verdict, judge
from policies.inference.visitors import visitors_are_known

# An ad is left out with so few impressions beside other ads, if two of those have had many times as many.
FEW_IMPRESSIONS, MANY_TIMES = 30, 20


def names(ads: Sequence[str], chosen: Flags | Counts) -> list[str]:
    return [ads[column] for column in np.arange(len(ads))[chosen].tolist()]


def contenders(finding: Finding, ads: Sequence[str], shown: Floats) -> tuple[Finding, Counts]:
    """Takes the impressions by stratum and ad, and names the ads that have had no real part."""
    totals, beside = shown.sum(axis=0), np.minimum(shown, shown.sum(axis=1, keepdims=True) - shown).sum(axis=0)
    second_most = np.sort(beside)[-2:].min(initial=np.inf)
    aside = (totals > 0) & (beside <= FEW_IMPRESSIONS) & (MANY_TIMES * beside < second_most)
    is_few = totals <= FEW_IMPRESSIONS
    finding = replace(finding, too_few_impressions=names(ads, aside & is_few), ran_alone=names(ads, aside & ~is_few))
    return finding, np.flatnonzero((totals > 0) & ~aside)


def named(finding: Finding, ads: Sequence[str], verdict: Verdict) -> Finding:
    """The runner-up is the best rival that stands in the way, or else the best of all.

    One that can be compared comes first. So does one that is behind, since a lucky ad with few impressions need not be.
    """
    pairs = verdict.pairs
    faults = verdict.beaten, ~verdict.unsettled, pairs.lift < 0, pairs.shared == 0, pairs.apart  # The worst is last.
    at = int(np.lexsort(faults)[0])
    pair = Pairs._make(column[at] for column in pairs)
    lift, low, high = float(pair.lift), float(pair.low), float(pair.high)
    return replace(
        finding,
        verdict=verdict.outcome,
        leader=ads[verdict.leader],
        winner=ads[verdict.leader] if verdict.outcome == "winner" else None,
        runner_up=ads[verdict.rivals[at]],
        lift=lift if np.isfinite(lift) else None,
        lift_interval=(low, high if np.isfinite(high) else None),
        compared_rates=(float(pair.own_rate), float(pair.rival_rate)) if pair.shared else None,
        lacks=_lack(pair),
        beaten=names(ads, verdict.rivals[verdict.beaten]),
        tied=names(ads, verdict.rivals[verdict.tied]),
        never_beside=names(ads, verdict.rivals[pairs.shared == 0]),
        changed=verdict.since > 0,
    )


def _lack(pair: Pairs) -> Lack | None:
    """None if the interval says anything."""
    if np.isfinite(pair.high) or pair.low > 0:
        return None
    if pair.shared <= FEW_IMPRESSIONS:
        return "impressions" if pair.shared else "company"
    if pair.low >= -0.99:
        return None
    return "misses" if min(float(pair.own_rate), float(pair.rival_rate)) > 0.5 else "events"


def find_for_file(ads: Sequence[str], timeline: Timeline, periods: Counts | None = None) -> Finding:
    """Which ad was best over the whole file. If the lead changed hands on the way, none was.

    A file gets no more impressions, so it has no forecast.
    """
    finding = Finding(left_out=names(ads, timeline.impressions.sum(axis=0) == 0))
    finding, contest = contenders(finding, ads, timeline.impressions)
    ads, observed = names(ads, contest), Observations.of(timeline.of_ads(contest)).timeless()
    if not (verdict := judge(observed)):
        return finding
    finding = replace(finding, visitors_known=visitors_are_known(timeline.impressions, timeline.draws.by_visitor))
    finding = with_chance(named(finding, ads, verdict), chance_in(verdict, verdict.leader, len(verdict.rivals)))
    if periods is None:
        return finding

    observed = replace(observed, periods=periods)
    if (fall := find_fall(observed)) and verdict.leader in (fall.ad, fall.rival) and fall.starved_its_rival(observed):
        before_it = named(finding, ads, verdict.led_by(fall.ad, observed.strata(slice(fall.at))))
        return replace(before_it.without_chance(), verdict="open", winner=None, favoured_now=ads[fall.rival])
    latest = judge(observed)
    if latest and latest.leader != verdict.leader and latest.leader in verdict.rivals[verdict.beaten]:
        return replace(finding.without_chance(), verdict="open", winner=None, favoured_now=ads[latest.leader])
    parts = stretches(observed)
    if len(parts) == 1:
        return finding
    for part in parts:
        pairs = compare_pairs(observed.strata(part), verdict.leader, verdict.rivals, ALPHA / len(ads) / len(parts))
        if pairs.high.min() < 0:
            better = ads[verdict.rivals[pairs.high.argmin()]]
            return replace(finding.withheld(), also_leads=better, also_leads_when="for part of it")
    return finding
