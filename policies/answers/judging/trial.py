"""Judges the ads that contend, while some of their clicks or orders may still come.

A stratum is closed for an ad once it is old enough, as question.py decides. Only closed strata can settle a verdict.
The open ones may name a leader meanwhile, and the finding then says what it waits for.
"""

import math
from bisect import bisect_left
from dataclasses import replace

import numpy as np

from policies.answers.finding import Finding, Obstacle
from policies.answers.judging.chances import Chance, chance_over_time, with_chance, with_likeliest_leader
from policies.answers.judging.contest import named, names
from policies.answers.judging.leads import WEEK_MS, Lead, is_dethroned, lead_of, with_days
from policies.answers.question import Question
from policies.bandits import adaptive, prove
from policies.bandits.adaptive.click_delay import delay_factors
from policies.bandits.adaptive.parameters import DEFAULTS
from policies.counts.evidence import TINY, Counts, Flags, Floats, Timeline
from policies.counts.zone import UTC
from policies.inference.observations import Observations
from policies.inference.strata import Span, Strata
from policies.inference.verdict import Verdict, judge

MOMENTS_TRIED = 14  # For the earliest at which a verdict can be settled.
# How far the leader's chance rests on counts that the verdict waits for: as a rule, and if they are seen to mislead.
USUAL_TRUST, DOUBTFUL_TRUST = 0.85, 0.5


class Trial:
    def __init__(self, ads: list[str], timeline: Timeline, strata: Strata, question: Question, shares: Floats) -> None:
        """`shares` is the present split."""
        self._ads, self._timeline, self._question, self._shares = ads, timeline, question, shares
        self._all = strata
        self._zone = timeline.calendar.days.zone if timeline.calendar else UTC
        self._is_closed = question.closed(timeline, strata) | (strata.timeline.impressions == 0)
        self._closed = strata if self._is_closed.all() else strata.only(self._is_closed)
        self._open_counts_mislead = question.open_counts_mislead(timeline)
        self._misleads = self._closed is not strata and self._open_counts_mislead
        self._rivals = int(strata.timeline.impressions.any(axis=0).sum()) - 1
        self._earning = adaptive.weights(self._latest().evidence())

    def _latest(self) -> Timeline:
        """The counts that say which ad is best at the end."""
        if self._misleads:
            return self._closed.timeline
        if self._question.span or self._question.worn:
            return self._all.timeline
        if self._open_counts_mislead:
            # None is open any more. But ages stand still at the last click, so a slow ad would stay in doubt.
            return self._timeline._replace(delays=None)
        return self._timeline

    def _judge(self, strata: Strata, look_for_changes: bool = True) -> Verdict | None:
        observed = Observations.of(strata.timeline)
        favoured = int(self._earning.argmax()) if np.ptp(self._earning) and look_for_changes else None
        verdict = judge(observed if look_for_changes else observed.timeless(), favoured)
        if verdict and look_for_changes and is_dethroned(verdict, observed, self._earning):
            return verdict.in_doubt()
        return verdict

    def _so_far(self) -> Strata:
        """All the strata, with what is known of each ad's delays allowed for."""
        return allowing_for_delays(self._timeline, self._all, self._is_closed) if self._misleads else self._all

    def finding(self, finding: Finding) -> Finding:
        """Adds to what is already known, such as which ads are left out."""
        of_closed = self._judge(self._closed)
        # It lacks a rival if one of the ads has only impressions that still wait.
        complete = of_closed if of_closed and len(of_closed.rivals) >= self._rivals else None
        if self._closed is self._all or (complete and complete.outcome != "open"):
            return with_chance(*self._described(finding, complete, self._closed)) if complete else finding

        # Clicks that are still to come would pass for a change, or for a bad weekday.
        strata = self._so_far()
        so_far = self._judge(strata, look_for_changes=not self._misleads)
        if not so_far:
            return finding
        if complete and 2 * complete.pairs.shared.sum() >= so_far.pairs.shared.sum():
            finding, chance = self._described(finding, complete, self._closed)
        else:  # Most of the evidence is still open.
            finding, chance = self._described(finding, so_far, strata, look_for_turns=not self._misleads)
            by_closed = self._chance(of_closed, self._closed, self._ads.index(str(finding.leader)))
            chance = chance.hedged(by_closed, DOUBTFUL_TRUST if self._misleads else USUAL_TRUST)
            beaten = []
            if complete and complete.leader == so_far.leader:
                beaten = names(self._ads, complete.rivals[complete.beaten])
            finding = replace(finding, verdict="open", winner=None, beaten=beaten, tied=[])
        return self._waiting(with_chance(finding, chance), so_far, strata)

    def _chance(self, verdict: Verdict | None, strata: Strata, ad: int) -> Chance:
        return chance_over_time(verdict, strata, ad, self._rivals)

    def _waiting(self, finding: Finding, so_far: Verdict, strata: Strata) -> Finding:
        """Says for how long. An open verdict on clicks usually lacks impressions, and not their clicks."""
        for_orders = self._question.reward.needs_conversions
        only_waits = so_far.outcome != "open" and self._ads[so_far.leader] == finding.leader
        if finding.waits_for or finding.also_leads or not (for_orders or only_waits or self._misleads):
            return finding
        if only_waits and for_orders:
            end_ms = self._first_settling_end_ms(so_far, strata)
        else:
            end_ms = int(self._open_ends_ms()[-1])
        day = self._zone.iso_day(end_ms + self._longest_wait_ms())
        finding = replace(finding, waits_for="orders" if for_orders else "clicks", settles_on=day)
        return replace(finding.without_forecast(), only_waits=True) if only_waits else finding

    def _open_ends_ms(self) -> Counts:
        return self._all.ends_ms[~self._is_closed.all(axis=1)]

    def _longest_wait_ms(self) -> int:
        return int(self._question.waits_ms(self._timeline).max())

    def _first_settling_end_ms(self, so_far: Verdict, strata: Strata) -> int:
        """Up to about which time the strata must have closed, for them to give this verdict."""
        ends_ms = self._open_ends_ms()
        tried_ms = ends_ms[np.linspace(0, len(ends_ms) - 1, min(MOMENTS_TRIED, len(ends_ms))).astype(np.intp)].tolist()

        def settles(end_ms: int) -> bool:
            closed_by_then = strata.only(self._is_closed | (strata.ends_ms <= end_ms)[:, None])
            verdict = self._judge(closed_by_then, look_for_changes=not self._misleads)
            return bool(verdict and (verdict.leader, verdict.outcome) == (so_far.leader, so_far.outcome))

        return tried_ms[bisect_left(tried_ms[:-1], True, key=settles)]

    def _described(
        self, finding: Finding, verdict: Verdict, strata: Strata, look_for_turns: bool = True
    ) -> tuple[Finding, Chance]:
        overall = verdict.overall or verdict
        verdict, turn, new_since_ms = lead_of(verdict, strata, self._zone) if look_for_turns else Lead(verdict)
        if turn:  # That is told of this leader, so no likelier one is looked for.
            finding = self._named(finding, verdict, strata).withheld()
            chance = self._chance(verdict, strata, verdict.leader)
            return replace(finding, also_leads=self._ads[turn.ad], also_leads_when=turn.when), chance

        verdict, chance = with_likeliest_leader(verdict, strata, self._rivals)
        finding = self._named(finding, verdict, strata)
        if new_since_ms is not None:
            chance = chance.hedged(self._chance(overall, strata, verdict.leader), USUAL_TRUST)
        if verdict.doubted:
            return replace(finding, favoured_now=self._ads[int(self._earning.argmax())]), chance
        if new_since_ms is not None and verdict.outcome != "open":
            day = self._a_week_after(new_since_ms)
            return replace(finding.withheld(), waits_for="week", only_waits=True, settles_on=day), chance
        return self._with_forecast(finding, verdict), chance

    def _named(self, finding: Finding, verdict: Verdict, strata: Strata) -> Finding:
        return with_days(named(finding, self._ads, verdict), self._timeline.calendar, strata, verdict)

    def _with_forecast(self, finding: Finding, verdict: Verdict) -> Finding:
        needed, obstacle = self._forecast(verdict, self._shares)
        proving, _ = self._forecast(verdict, prove.split(verdict, self._earning))
        return replace(finding, impressions_needed=needed, impressions_needed_with_prove=proving, out_of_reach=obstacle)

    def _forecast(self, verdict: Verdict, shares: Floats) -> tuple[int | None, Obstacle | None]:
        """The impressions that would settle it under this split, or else why they will not come."""
        needed, timeline, question = verdict.impressions_needed(shares), self._timeline, self._question
        if not needed > 0:  # It is settled, or has no clicks to go by.
            return None, None
        needed = float(f"{needed:.2g}")  # Two digits are more than it deserves.
        concerned = np.append(verdict.leader, verdict.rivals[verdict.unsettled])
        so_far = timeline.calendar.shown.sum() if timeline.calendar else timeline.impressions.sum()
        ads, now_ms = names(self._ads, concerned), question.now_ms(timeline)
        obstacle = question.future.obstacle(needed, ads, shares[concerned], so_far, timeline.calendar, now_ms)
        return (None, obstacle) if obstacle else (math.ceil(needed), None)

    def _a_week_after(self, start_ms: int) -> str | None:
        """None if the campaign, or the span, stops short of that."""
        question, end_ms = self._question, start_ms + WEEK_MS
        settled_ms = end_ms + self._longest_wait_ms()
        stops_ms = min(question.future.end_ms, (question.span or Span()).end_ms)
        is_too_late = settled_ms < question.now_ms(self._timeline) or stops_ms < end_ms
        return None if is_too_late else self._zone.iso_day(settled_ms)


def allowing_for_delays(timeline: Timeline, strata: Strata, is_closed: Flags) -> Strata:
    """Those that are still open count for as much as each ad's delays have let them show."""
    if not timeline.delays:
        return strata
    by_period = delay_factors(timeline.clicks, timeline.exposure + TINY, timeline.delays, DEFAULTS)
    kept, due = (np.where(is_closed, 1, factors[strata.periods]) for factors in by_period)
    shown, clicks = strata.timeline.impressions * kept * due, strata.timeline.clicks * kept
    return strata._replace(timeline=strata.timeline._replace(impressions=shown, clicks=clicks))
