"""Which of a campaign's ads is best, on a real calendar."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from policies.answers.chances import Chance, chance_over_time, with_chance, with_likeliest_leader
from policies.answers.contest import contenders, named, names
from policies.answers.finding import Finding, Obstacle
from policies.answers.question import PLAIN, Question
from policies.bandits import adaptive, prove
from policies.bandits.adaptive.click_delay import delay_factors
from policies.bandits.adaptive.parameters import DEFAULTS
from policies.counts.evidence import TINY, Flags, Floats, PolicyFault, Timeline
from policies.counts.zone import DAY_MS, HOUR_MS, UTC
from policies.inference.observations import Observations
from policies.inference.strata import Span, Strata, for_verdict, shown_within
from policies.inference.turns import find_turn
from policies.inference.verdict import Verdict, judge

WEEK_MS = 7 * DAY_MS - HOUR_MS  # The week in which the clocks go forward.
SHORT_LIFE_MS = 6 * HOUR_MS  # In less, a change of leader cannot be put down to the time of day.
MOMENTS_TRIED = 14  # For the earliest at which a verdict can be settled.
# How far the leader's chance rests on counts that the verdict waits for: as a rule, and if they are seen to mislead.
USUAL_TRUST, DOUBTFUL_TRUST = 0.85, 0.5


def find_for_campaign(
    ads: Sequence[str], timeline: Timeline, running: Flags, weights: Floats | None, question: Question = PLAIN
) -> Finding:
    """Which ad is best now, or was best in a span. `weights` is the present split, if it lasts longer than a moment."""
    span = question.span
    shown = (shown_within(timeline, span) if span else timeline.impressions.sum(axis=0)) > 0
    if timeline.calendar and timeline.calendar.former:
        shown[timeline.calendar.former.pool] = False
    # Once all but one are paused or removed, the question is still whether that one beat the rest.
    judged = shown if span or (shown & running).sum() < 2 else shown & running
    finding, places = Finding(left_out=names(ads, ~judged)), np.flatnonzero(judged)
    if len(places) < 2:
        return finding
    strata = for_verdict(own := timeline.of_ads(places), span)
    finding, kept = contenders(finding, names(ads, places), strata.timeline.impressions)
    if len(kept) < 2 and timeline.calendar and timeline.calendar.void:
        return finding
    if question.worn or len(kept) < len(places):
        places = places[kept]
        strata = for_verdict(own := timeline.of_ads(places), span, first_views=question.worn)
    finding = replace(finding, not_running=names(ads, places[~running[places]]), first_views_only=question.worn)
    latest = own.impressions[-8:]
    shares = latest.sum(axis=0) / max(latest.sum(), 1) if weights is None else weights[places]
    try:
        found = _Trial(names(ads, places), own, strata, question, shares).finding(finding)
    except PolicyFault:  # Without a view of the latest clicks, no winner can be vouched for.
        return Finding(left_out=finding.left_out)
    if span:
        return found.without_forecast()
    if found.leader in found.not_running and (shown & running).any():
        finding = Finding(left_out=names(ads, ~(shown & running)))
        if (running & ~shown).any() and not question.future.is_over(question.now_ms(timeline)):
            return finding  # New ads are running too, and have yet to be shown.
        [last] = names(ads, shown & running)
        return replace(finding, only_running=last, was_beaten_by=found.leader if last in found.beaten else None)
    return found


class _Trial:
    def __init__(self, ads: list[str], timeline: Timeline, strata: Strata, question: Question, shares: Floats) -> None:
        self._ads, self._timeline, self._all, self._question, self._shares = ads, timeline, strata, question, shares
        self._zone = timeline.calendar.days.zone if timeline.calendar else UTC
        self._is_closed = question.closed(timeline, strata) | (strata.timeline.impressions == 0)
        self._closed = strata if self._is_closed.all() else strata.only(self._is_closed)
        self._misleads = self._closed is not strata and question.open_counts_mislead(timeline)
        self._rivals = int(strata.timeline.impressions.any(axis=0).sum()) - 1
        self._earning = adaptive.weights(self._latest().evidence())

    def _latest(self) -> Timeline:
        """The counts that say which ad is best at the end."""
        if self._misleads:
            return self._closed.timeline
        return self._all.timeline if self._question.span or self._question.worn else self._timeline

    def _judge(self, strata: Strata, look_for_changes: bool = True) -> Verdict | None:
        observed = Observations.of(strata.timeline)
        favoured = int(self._earning.argmax()) if np.ptp(self._earning) and look_for_changes else None
        return judge(observed if look_for_changes else observed.timeless(), favoured)

    def _so_far(self) -> Strata:
        """All the strata, with what is known of each ad's delays allowed for."""
        return allowing_for_delays(self._timeline, self._all, self._is_closed) if self._misleads else self._all

    def finding(self, finding: Finding) -> Finding:
        closed = old_enough = self._judge(self._closed)
        if closed and len(closed.rivals) < self._rivals:
            closed = None  # One of the ads has only impressions that still wait.
        if self._closed is self._all or (closed and closed.outcome != "open"):
            return with_chance(*self._described(finding, closed, self._closed)) if closed else finding
        # Clicks that are still to come would pass for a change, or for a bad weekday.
        if not (so_far := self._judge(strata := self._so_far(), look_for_changes=not self._misleads)):
            return finding
        if closed and 2 * closed.pairs.shared.sum() >= so_far.pairs.shared.sum():
            finding, chance = self._described(finding, closed, self._closed)
        else:
            finding, chance = self._described(finding, so_far, strata, not self._misleads)
            finding = replace(finding, verdict="open", winner=None, tied=[])
            without_them = self._chance(old_enough, self._closed, self._ads.index(str(finding.leader)))
            chance = chance.hedged(without_them, DOUBTFUL_TRUST if self._misleads else USUAL_TRUST)
            is_same = closed and closed.leader == so_far.leader
            finding = replace(
                finding, beaten=names(self._ads, closed.rivals[closed.beaten]) if closed and is_same else []
            )
        return self._waiting(with_chance(finding, chance), so_far, strata)

    def _chance(self, verdict: Verdict | None, strata: Strata, ad: int) -> Chance:
        return chance_over_time(verdict, strata, ad, self._rivals)

    def _waiting(self, finding: Finding, so_far: Verdict, strata: Strata) -> Finding:
        """Says for how long. An open verdict on clicks usually lacks impressions, and not their clicks."""
        for_orders = self._question.reward.needs_conversions
        only_waits = so_far.outcome != "open" and self._ads[so_far.leader] == finding.leader
        if finding.waits_for or finding.also_leads or not (for_orders or only_waits or self._misleads):
            return finding
        ends_ms = self._all.ends_ms[~self._is_closed.all(axis=1)]
        ends_ms = ends_ms[np.linspace(0, len(ends_ms) - 1, min(MOMENTS_TRIED, len(ends_ms))).astype(np.intp)].tolist()

        def settles(end_ms: int) -> bool:
            verdict = self._judge(
                strata.only(self._is_closed | (strata.ends_ms <= end_ms)[:, None]), not self._misleads
            )
            return bool(verdict and (verdict.leader, verdict.outcome) == (so_far.leader, so_far.outcome))

        end_ms = ends_ms[bisect_left(ends_ms[:-1], True, key=settles) if only_waits and for_orders else -1]
        day = self._day(end_ms + int(self._question.waits_ms(self._timeline).max()))
        finding = replace(finding, waits_for="orders" if for_orders else "clicks", settles_on=day)
        return replace(finding.without_forecast(), only_waits=True) if only_waits else finding

    def _described(
        self, finding: Finding, verdict: Verdict, strata: Strata, look_for_turns: bool = True
    ) -> tuple[Finding, Chance]:
        """A lead that is less than a week old may be that of an hour or a weekday."""
        overall = verdict.overall or verdict
        (start_ms, end_ms), (born_ms, _) = _bounds_ms(strata, verdict), _bounds_ms(strata, overall)
        has_calendar = look_for_turns and end_ms - born_ms >= SHORT_LIFE_MS
        is_short = has_calendar and verdict.since > 0 and end_ms - start_ms < WEEK_MS
        is_new = is_short and (overall.leader, overall.outcome) != (verdict.leader, verdict.outcome)
        turn, judged = None, overall if is_short else verdict
        if has_calendar:  # A new lead is one of several turns only if there has been one before.
            chosen = slice(verdict.since) if is_new else slice(judged.since, None)
            turn = find_turn(strata, self._zone, judged.leader, judged.rivals, chosen)
        if turn or not is_new:
            verdict = judged

        if turn:  # That is told of this leader.
            chance = self._chance(verdict, strata, verdict.leader)
        else:
            verdict, chance = with_likeliest_leader(verdict, strata, self._rivals)
        finding = self._with_days(named(finding, self._ads, verdict), strata, verdict)
        if is_new and not turn:
            chance = chance.hedged(self._chance(overall, strata, verdict.leader), USUAL_TRUST)
        if turn:
            return replace(finding.withheld(), also_leads=self._ads[turn.ad], also_leads_when=turn.when), chance
        if verdict.doubted:
            return replace(finding, favoured_now=self._ads[int(self._earning.argmax())]), chance
        if is_new and verdict.outcome != "open":
            day = self._a_week_after(start_ms)
            return replace(finding.withheld(), waits_for="week", only_waits=True, settles_on=day), chance
        needed, obstacle = self._forecast(verdict, self._shares)
        with_prove, _ = self._forecast(verdict, prove.split(verdict, self._earning))
        finding = replace(finding, impressions_needed=needed, impressions_needed_with_prove=with_prove)
        return replace(finding, out_of_reach=obstacle), chance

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
        settled_ms = end_ms + int(question.waits_ms(self._timeline).max())
        stops_ms = min(question.future.end_ms, (question.span or Span()).end_ms)
        is_too_late = settled_ms < question.now_ms(self._timeline) or stops_ms < end_ms
        return None if is_too_late else self._day(settled_ms)

    def _with_days(self, finding: Finding, strata: Strata, verdict: Verdict) -> Finding:
        calendar, used = self._timeline.calendar, _used(strata, verdict)
        if not calendar or not used.any():
            return finding
        starts_ms, ends_ms = strata.starts_ms[used], strata.ends_ms[used]
        if not calendar.days.by_day and calendar.days.by_hour:  # A period may begin before its first impression.
            starts_ms = starts_ms.clip(min(calendar.days.hourly().times[0], ends_ms[0] - 1))
        firsts, lasts = self._zone.days_of(starts_ms), self._zone.days_of(ends_ms - 1)
        has_every_weekday = len(np.unique(np.minimum(firsts + np.arange(7)[:, None], lasts) % 7)) == 7
        finding = replace(finding, first_day=self._day(int(starts_ms[0])), last_day=self._day(int(ends_ms[-1]) - 1))
        return replace(finding, whole_week=bool(has_every_weekday and ends_ms[-1] - starts_ms[0] >= WEEK_MS))

    def _day(self, time_ms: int) -> str:
        return self._zone.time_of(time_ms).date().isoformat()


def allowing_for_delays(timeline: Timeline, strata: Strata, is_closed: Flags) -> Strata:
    """Those that are still open count for as much as each ad's delays have let them show."""
    if not timeline.delays:
        return strata
    own, shown = strata.timeline, timeline.exposure + TINY
    kept, due = (each[strata.periods] for each in delay_factors(timeline.clicks, shown, timeline.delays, DEFAULTS))
    kept, due = (np.where(is_closed, 1, each) for each in (kept, due))
    return strata._replace(timeline=own._replace(impressions=own.impressions * kept * due, clicks=own.clicks * kept))


def _used(strata: Strata, verdict: Verdict) -> Flags:
    """The dated strata that it rests on: those in which its leader ran beside another ad."""
    shown = strata.timeline.impressions
    used = (shown[:, verdict.leader] > 0) & (np.count_nonzero(shown, axis=1) > 1) & (strata.starts_ms > 0)
    used[: verdict.since] = False
    return used


def _bounds_ms(strata: Strata, verdict: Verdict) -> tuple[int, int]:
    """Of those strata. Both are 0 if there are none."""
    used = _used(strata, verdict)
    return (int(strata.starts_ms[used][0]), int(strata.ends_ms[used][-1])) if used.any() else (0, 0)
