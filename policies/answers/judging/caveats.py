"""What a finding must add, or may not claim, because of how its counts came about. wrong_split.py has one more."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from policies.answers.finding import Finding, SilentHours
from policies.answers.segment_rows import FeatureFinding, by_feature, name_of
from policies.context.audience import Audience, Leaders
from policies.counts.evidence import Counts, Floats, Timeline
from policies.counts.kinds import IMPRESSIONS
from policies.counts.parts.segments import Names
from policies.inference.hazards.silences import Silence
from policies.inference.strata import Span
from policies.inference.visitors import seen_by_few

MOST_UNLISTED = 0.01  # Of the impressions.


def with_few_visitors(finding: Finding, ads: Sequence[str], impressions: Floats, by_visitor: Counts | None) -> Finding:
    """Withholds the forecast where it takes more people, and not more impressions.

    A starved loser has few visitors too, which matters only if it stands in the way.
    """
    few = [ads[place] for place in np.flatnonzero(seen_by_few(impressions, by_visitor)).tolist()]
    in_the_way = [ad for ad in few if ad in (finding.leader, finding.runner_up)]
    if not in_the_way:
        return finding
    return replace(finding.without_forecast(), seen_by_few=in_the_way)


def with_absences(finding: Finding, ads: Sequence[str], timeline: Timeline, span: Span | None) -> Finding:
    """Withholds the verdict if too many of its impressions were restricted in a way that was not counted."""
    absences, calendar = timeline.absences, timeline.calendar
    if not (absences and calendar):
        return finding
    start_ms, end_ms = span or Span()
    periods = np.flatnonzero((start_ms < calendar.ends_ms) & (calendar.starts_ms < end_ms))
    cells = np.ix_(periods, absences.ads[finding.judged_among(ads)])
    if absences.unlisted[cells].sum() <= MOST_UNLISTED * absences.totals[:, IMPRESSIONS][cells].sum():
        return replace(finding, among_eligible=bool(np.isin(periods, absences.shown.periods).any()))
    return replace(finding.distrusted(), too_many_restricted=True)


def with_silences(
    finding: Finding, ads: Sequence[str], timeline: Timeline, silences: list[Silence], span: Span | None
) -> Finding:
    """Names the hours that were left out. Nothing is settled for a leader that is silent, since it may stay so."""
    if not (silences and timeline.calendar):
        return finding
    zone, hours = timeline.calendar.days.zone, []
    for ad, start_ms, end_ms, *_ in silences:
        if (span or Span()).overlaps(start_ms, end_ms) and ads[ad] not in finding.left_out:
            end = None if end_ms is None else zone.iso_minute(end_ms)
            hours.append(SilentHours(ads[ad], zone.iso_minute(start_ms), end))
    finding = replace(finding, silent_hours=hours)
    if finding.leader in finding.silent_now:
        return replace(finding.distrusted(), favoured_now=None)
    return finding.without_forecast() if finding.runner_up in finding.silent_now else finding


def with_segments(
    finding: Finding, ads: Sequence[str], timeline: Timeline, audience: Audience | None, names: Names
) -> tuple[Finding, dict[str, FeatureFinding]]:
    """Withholds a verdict for the whole audience if its segments disagree."""
    contenders = finding.judged_among(ads)
    leaders = audience.leaders(contenders) if audience else Leaders({}, [])
    if depends_on := [name_of(term, names) for term in leaders.disagreeing]:
        finding = replace(finding.without_forecast(), verdict="open", winner=None, depends_on=depends_on)
    return finding, by_feature(ads, timeline, names, leaders, contenders, finding.leader)
