"""The counts and the leader of each segment, by name."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from policies.context.audience import Leaders
from policies.counts.evidence import Counts, Segmented, Term, Timeline
from policies.counts.kinds import IMPRESSIONS, REVENUE
from policies.counts.orders import THOUSANDTHS
from policies.counts.parts.segments import Names
from policies.counts.tables import grown

JOINER = " + "


@dataclass(frozen=True)
class SegmentRow:
    impressions: int
    clicks: int
    leader: str | None
    ads: dict[str, dict[str, float]]  # For each ad that has any: the same counts, with the sales if it has had one.
    conversions: int = 0
    revenue: float = 0  # To a thousandth of each order.


@dataclass(frozen=True)
class FeatureFinding:
    """Of a feature, or of a pair that matters."""

    matters: bool
    values: dict[str, SegmentRow]  # The busiest first.
    other_impressions: int  # With a value that is missing, pooled or unnamed.
    too_many_values: bool = False
    unnamed_values: int = 0  # Too few visitors share them for their text to be stored.


def name_of(term: Term, names: Names) -> str:
    return JOINER.join(names[place][0] for place in term)


def by_feature(
    ads: Sequence[str], timeline: Timeline, names: Names, leaders: Leaders, contenders: Counts, overall: str | None
) -> dict[str, FeatureFinding]:
    """Where a feature is not shown to matter, every segment has the overall leader."""
    findings = {}
    features, pairs = [(place,) for place in names], [term for term in leaders.by_term if len(term) == 2]
    for term in [*features, *pairs]:
        rows: dict[str, SegmentRow] = {}
        unnamed, best_by_code = 0, leaders.by_term.get(term)
        for codes, counts in _segments_shown(timeline.segments, term):
            texts = [names[place][1][code - 1] for place, code in zip(term, codes, strict=True)]
            if None in texts:
                unnamed += 1
                continue
            leader = overall if best_by_code is None else ads[contenders[best_by_code[codes]]]
            shown, clicked, conversions, revenue = counts.sum(axis=0).tolist()
            row = SegmentRow(shown, clicked, leader, _by_ad(ads, counts), conversions, revenue / THOUSANDTHS)
            rows[JOINER.join(map(str, texts))] = row
        other = int(timeline.impressions.sum()) - sum(row.impressions for row in rows.values())
        ordered = dict(sorted(rows.items(), key=lambda item: (-item[1].impressions, item[0])))
        findings[name_of(term, names)] = FeatureFinding(term in leaders.by_term, ordered, other, unnamed_values=unnamed)
    return findings


def _segments_shown(segments: Segmented | None, term: Term) -> Iterator[tuple[tuple[int, ...], Counts]]:
    """Those that have had an impression: each one's codes, and its counts by ad and kind."""
    if not segments or term not in segments.tables:
        return
    totals = grown(segments.tables[term].sum(axis=0), (REVENUE + 1, *[0] * len(term), int(segments.ads.max()) + 1))
    by_segment = np.moveaxis(totals[: REVENUE + 1, ..., segments.ads], 0, -1)
    for index in np.argwhere(by_segment[..., IMPRESSIONS].any(axis=-1)).tolist():
        yield tuple(at + 1 for at in index), by_segment[tuple(index)]


def _by_ad(ads: Sequence[str], counts: Counts) -> dict[str, dict[str, float]]:
    """Takes a segment's counts by ad and kind."""
    found: dict[str, dict[str, float]] = {}
    for ad, (impressions, clicks, conversions, revenue) in zip(ads, counts.tolist(), strict=True):
        if impressions:
            found[ad] = {"impressions": impressions, "clicks": clicks}
            if conversions or revenue:
                found[ad] |= {"conversions": conversions, "revenue": revenue / THOUSANDTHS}
    return found
