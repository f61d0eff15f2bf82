"""What the terminal and the page say about a test's segments."""

from dataclasses import replace

from consumer.cli.status_text import MOST_SEGMENTS, rate
from policies.answers.segment_rows import FeatureFinding, SegmentRow
from policies.answers.wording import context_in_words, decimals
from producer_sim.compare.comparison import Judged
from producer_sim.compare.summary import PrintedTable, per_thousand


def segments_in_words(test: Judged) -> str:
    """The worker's advice for a feature with too many values does not fit a file."""
    findings = {name: replace(feature, too_many_values=False) for name, feature in test.context.items()}
    crowded = [name for name, feature in test.context.items() if feature.too_many_values]
    sentences = [context_in_words(findings), *(f"Most values of {name} are too rare to judge." for name in crowded)]
    return " ".join(sentences).strip()


def segment_tables(test: Judged) -> list[PrintedTable]:
    """One for each column or pair that matters. In the others, every segment has the overall leader."""
    return [_table(name, feature, test.is_revenue) for name, feature in test.context.items() if feature.matters]


def _table(name: str, feature: FeatureFinding, is_revenue: bool) -> PrintedTable:
    segments = list(feature.values.items())
    listed, rest = segments[:MOST_SEGMENTS], segments[MOST_SEGMENTS:]
    places = decimals(row.clicks / row.impressions for _, row in segments)
    money = per_thousand(row.revenue / row.impressions for _, row in listed)

    def figure(amount: float, impressions: float) -> str:
        if is_revenue and impressions:
            return money(amount / impressions)
        return rate(amount, impressions, places)

    def figures(row: SegmentRow) -> list[str]:
        """The segment's total, its leader's rate, and that of the other ads together."""
        kind, total = ("revenue", row.revenue) if is_revenue else ("clicks", row.clicks)
        leader = row.ads.get(row.leader or "", {kind: 0, "impressions": 0})
        return [
            f"{total:,.2f}" if is_revenue else f"{total:,}",
            figure(leader[kind], leader["impressions"]),
            figure(total - leader[kind], row.impressions - leader["impressions"]),
        ]

    rows = [
        [value if value.isprintable() else repr(value), row.leader or "-", f"{row.impressions:,}", *figures(row)]
        for value, row in listed
    ]
    if others := feature.other_impressions + sum(row.impressions for _, row in rest):
        rows.append(["(other or missing)", "-", f"{others:,}", "-", "-", "-"])
    kind, unit = ("revenue", "per 1,000") if is_revenue else ("clicks", "rate")
    return PrintedTable(
        [name, "leading ad", "impressions", kind, f"its {unit}", f"others' {unit}"], rows, text_columns=2
    )
