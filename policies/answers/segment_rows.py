"""The counts and the leader of each segment, by name."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from policies.context.audience import Leaders
from policies.counts.evidence import Counts, Term, Timeline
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
    tables, findings = timeline.segments.tables if timeline.segments else {}, {}
    for term in [*((place,) for place in names), *(term for term in leaders.by_term if len(term) == 2)]:
        rows: dict[str, SegmentRow] = {}
        unnamed = 0
        if timeline.segments and term in tables:
            columns = timeline.segments.ads
            totals = grown(tables[term].sum(axis=0), (REVENUE + 1, *[0] * len(term), int(columns.max()) + 1))
            by_segment = np.moveaxis(totals[: REVENUE + 1, ..., columns], 0, -1)  # Then by ad and kind.
            sums = by_segment.sum(axis=-2)
            for codes in map(tuple, np.argwhere(by_segment[..., IMPRESSIONS].any(axis=-1)).tolist()):
                texts = [names[place][1][code] for place, code in zip(term, codes, strict=True)]
                if None in texts:
                    unnamed += 1
                    continue
                own = leaders.by_term.get(term)
                leader = overall if own is None else ads[contenders[own[tuple(np.add(codes, 1))]]]
                shown, clicked, conversions, revenue = sums[codes].tolist()
                value, counts = JOINER.join(map(str, texts)), _by_ad(ads, by_segment[codes])
                rows[value] = SegmentRow(shown, clicked, leader, counts, conversions, revenue / THOUSANDTHS)
        other = int(timeline.impressions.sum()) - sum(row.impressions for row in rows.values())
        ordered = dict(sorted(rows.items(), key=lambda item: (-item[1].impressions, item[0])))
        findings[name_of(term, names)] = FeatureFinding(term in leaders.by_term, ordered, other, unnamed_values=unnamed)
    return findings


def _by_ad(ads: Sequence[str], counts: Counts) -> dict[str, dict[str, float]]:
    """Takes a segment's counts by ad and kind."""
    found: dict[str, dict[str, float]] = {}
    for ad, (impressions, clicks, conversions, revenue) in zip(ads, counts.tolist(), strict=True):
        if impressions:
            found[ad] = {"impressions": impressions, "clicks": clicks}
            if conversions or revenue:
                found[ad] |= {"conversions": conversions, "revenue": revenue / THOUSANDTHS}
    return found
