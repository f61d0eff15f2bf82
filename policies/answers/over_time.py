"""Which of a campaign's ads is best, on a real calendar."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from policies.answers.contest import contenders, named, names, needed, shares_of
from policies.answers.finding import Finding
from policies.answers.question import PLAIN, Question
from policies.bandits import adaptive, prove
from policies.counts.evidence import Flags, Floats, PolicyFault, Timeline
from policies.counts.zone import DAY_MS, HOUR_MS, UTC
from policies.inference.observations import Observations
from policies.inference.strata import Strata, for_verdict, stratified
from policies.inference.turns import find_turn
from policies.inference.verdict import Verdict, judge

WEEK_MS = 7 * DAY_MS - HOUR_MS  # The week in which the clocks go forward.
SHORT_LIFE_MS = 6 * HOUR_MS  # In less, a change of leader cannot be put down to the time of day.
MOMENTS_TRIED = 14  # For the earliest at which a verdict can be settled.


def find_for_campaign(
    ads: Sequence[str], timeline: Timeline, running: Flags, weights: Floats | None, question: Question = PLAIN
) -> Finding:
    """Which ad is best now, or was best in a span. `weights` is the present split, if it lasts longer than a moment."""
    span = question.span
    shown = (stratified(timeline, span).timeline if span else timeline).impressions.sum(axis=0) > 0
    # Once all but one are paused or removed, the question is still whether that one beat the rest.
    judged = shown if span or (shown & running).sum() < 2 else shown & running
    finding, places = Finding(left_out=names(ads, ~judged)), np.flatnonzero(judged)
    if len(places) < 2:
        return finding
    strata = for_verdict(own := timeline.of_ads(places), span)
    finding, kept = contenders(finding, names(ads, places), strata.timeline.impressions)
    if question.worn or len(kept) < len(places):
        places = places[kept]
        strata = for_verdict(own := timeline.of_ads(places), span, first_views=question.worn)
    finding = replace(finding, not_running=names(ads, places[~running[places]]), first_views_only=question.worn)
    shares = shares_of(own.impressions[-8:]) if weights is None else weights[places]
    try:
        found = _Trial(names(ads, places), own, strata, question, shares).finding(finding)
    except PolicyFault:  # Without a view of the latest clicks, no winner can be vouched for.
        return Finding(left_out=finding.left_out)
    if span:
        return found.without_forecast()
    if found.leader in found.not_running and (shown & running).any():
        [last] = names(ads, shown & running)
        beaten_by = found.leader if last in found.beaten else None
        return Finding(left_out=names(ads, ~(shown & running)), only_running=last, was_beaten_by=beaten_by)
    return found


class _Trial:
    def __init__(self, ads: list[str], timeline: Timeline, strata: Strata, question: Question, shares: Floats) -> None:
        self._ads, self._timeline, self._all, self._question, self._shares = ads, timeline, strata, question, shares
        self._zone = timeline.calendar.days.zone if timeline.calendar else UTC
        self._is_closed = question.closed(timeline, strata) | (strata.timeline.impressions == 0)
        self._closed = strata if self._is_closed.all() else strata.only(self._is_closed)
        self._earning = adaptive.weights(self._latest().evidence())

    def _latest(self) -> Timeline:
        """The counts that say which ad is best at the end."""
        if self._closed is not self._all and self._question.open_counts_mislead(self._timeline):
            return self._closed.timeline
        return self._all.timeline if self._question.span or self._question.worn else self._timeline

    def _judge(self, strata: Strata) -> Verdict | None:
        favoured = int(self._earning.argmax()) if np.ptp(self._earning) else None
        return judge(Observations.of(strata.timeline), favoured)

    def finding(self, finding: Finding) -> Finding:
        closed = self._judge(self._closed)
        if closed and len(closed.rivals) < self._all.timeline.impressions.any(axis=0).sum() - 1:
            closed = None  # One of the ads has only impressions that still wait.
        if self._closed is self._all or (closed and closed.outcome != "open"):
            return self._described(finding, closed, self._closed) if closed else finding
        if not (so_far := self._judge(self._all)):
            return finding
        if closed and 2 * closed.pairs.shared.sum() >= so_far.pairs.shared.sum():
            finding = self._described(finding, closed, self._closed)
        else:
            finding = replace(self._described(finding, so_far, self._all), verdict="open", winner=None, tied=[])
            is_same = closed and closed.leader == so_far.leader
            finding = replace(
                finding, beaten=names(self._ads, closed.rivals[closed.beaten]) if closed and is_same else []
            )
        return self._waiting(finding, so_far)

    def _waiting(self, finding: Finding, so_far: Verdict) -> Finding:
        """Says for how long. An open verdict on clicks waits for more impressions, and no longer for their clicks."""
        for_orders = self._question.reward.needs_conversions
        only_waits = so_far.outcome != "open" and self._ads[so_far.leader] == finding.leader
        if finding.waits_for or finding.also_leads or not (for_orders or only_waits):
            return finding
        ends_ms = self._all.ends_ms[~self._is_closed.all(axis=1)]
        ends_ms = ends_ms[np.linspace(0, len(ends_ms) - 1, min(MOMENTS_TRIED, len(ends_ms))).astype(np.intp)].tolist()

        def settles(end_ms: int) -> bool:
            verdict = self._judge(self._all.only(self._is_closed | (self._all.ends_ms <= end_ms)[:, None]))
            return bool(verdict and (verdict.leader, verdict.outcome) == (so_far.leader, so_far.outcome))

        end_ms = ends_ms[bisect_left(ends_ms[:-1], True, key=settles) if only_waits and for_orders else -1]
        day = self._day(end_ms + int(self._question.waits_ms(self._timeline).max()))
        finding = replace(finding, waits_for="orders" if for_orders else "clicks", settles_on=day)
        return replace(finding.without_forecast(), only_waits=True) if only_waits else finding

    def _described(self, finding: Finding, verdict: Verdict, strata: Strata) -> Finding:
        """A lead that is less than a week old may be that of an hour or a weekday."""
        start_ms, end_ms = _bounds_ms(strata, verdict.since)
        overall, is_new = verdict.overall or verdict, False
        if verdict.since and end_ms - start_ms < WEEK_MS and end_ms - _bounds_ms(strata, 0)[0] >= SHORT_LIFE_MS:
            is_new = (overall.leader, overall.outcome) != (verdict.leader, verdict.outcome)
            turn = find_turn(strata, self._zone, overall.leader, overall.rivals, 0)
            if turn or not is_new:
                verdict, (start_ms, end_ms) = overall, _bounds_ms(strata, 0)
        elif end_ms - start_ms >= SHORT_LIFE_MS:
            turn = find_turn(strata, self._zone, verdict.leader, verdict.rivals, verdict.since)
        else:
            turn = None

        finding = named(finding, self._ads, verdict, self._shares)
        if start_ms:
            finding = replace(finding, first_day=self._day(start_ms), last_day=self._day(end_ms - 1))
            finding = replace(finding, whole_week=end_ms - start_ms >= WEEK_MS)
        if turn:
            return replace(finding.withheld(), also_leads=self._ads[turn.ad], also_leads_when=turn.when)
        if verdict.doubted:
            return replace(finding, favoured_now=self._ads[int(self._earning.argmax())])
        if is_new and verdict.outcome != "open":
            day = self._day(start_ms + WEEK_MS + int(self._question.waits_ms(self._timeline).max()))
            return replace(finding.withheld(), waits_for="week", only_waits=True, settles_on=day)
        return replace(finding, impressions_needed_with_prove=needed(verdict, prove.split(verdict, self._earning)))

    def _day(self, time_ms: int) -> str:
        return self._zone.time_of(time_ms).date().isoformat()


def _bounds_ms(strata: Strata, since: int) -> tuple[int, int]:
    """Of the dated strata from that one on, in which ads ran side by side. Both are 0 if there are none."""
    used = (np.count_nonzero(strata.timeline.impressions, axis=1) > 1) & (strata.starts_ms > 0)
    used[:since] = False
    return (int(strata.starts_ms[used][0]), int(strata.ends_ms[used][-1])) if used.any() else (0, 0)
