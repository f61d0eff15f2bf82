"""Which of a campaign's ads is best, on a real calendar."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from policies.answers.finding import Finding
from policies.answers.judging.contest import contenders, names
from policies.answers.judging.trial import Trial
from policies.answers.question import PLAIN, Question
from policies.counts.evidence import Flags, Floats, PolicyFault, Timeline
from policies.inference.strata import for_verdict, shown_within

LATEST_PERIODS = 8  # Whose impressions stand for the present split, if no weights are given.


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

    contest = timeline.of_ads(places)
    strata = for_verdict(contest, span)
    finding, kept = contenders(finding, names(ads, places), strata.timeline.impressions)
    if len(kept) < 2 and timeline.calendar and timeline.calendar.void:
        return finding
    if question.worn or len(kept) < len(places):
        places = places[kept]
        contest = timeline.of_ads(places)
        strata = for_verdict(contest, span, first_views=question.worn)
    finding = replace(finding, not_running=names(ads, places[~running[places]]), first_views_only=question.worn)

    latest = contest.impressions[-LATEST_PERIODS:]
    shares = latest.sum(axis=0) / max(latest.sum(), 1) if weights is None else weights[places]
    try:
        found = Trial(names(ads, places), contest, strata, question, shares).finding(finding)
    except PolicyFault:  # Without a view of the latest clicks, no winner can be vouched for.
        return Finding(left_out=finding.left_out)
    if span:
        return found.without_forecast()
    if found.leader in found.not_running and (shown & running).any():
        has_ended = question.future.is_over(question.now_ms(timeline))
        return _for_the_last_one_running(found, ads, shown, running, has_ended)
    return found


def _for_the_last_one_running(
    among_all: Finding, ads: Sequence[str], shown: Flags, running: Flags, has_ended: bool
) -> Finding:
    """The leader has stopped, and only one ad that has been shown has not."""
    finding = Finding(left_out=names(ads, ~(shown & running)))
    if (running & ~shown).any() and not has_ended:
        return finding  # New ads are running too, and have yet to be shown.
    [last] = names(ads, shown & running)
    return replace(finding, only_running=last, was_beaten_by=among_all.leader if last in among_all.beaten else None)
