"""What the terminal and the page say about a test's segments."""

from typing import Any

from consumer.cli.status_text import MOST_SEGMENTS, rate
from policies.answers.segment_rows import FeatureFinding
from policies.answers.wording import context_in_words, decimals
from producer_sim.compare.summary import PrintedTable, is_revenue, per_thousand


def segments_in_words(test: dict[str, Any]) -> str:
    context = test.get("context", {})
    findings = {name: FeatureFinding(**each | {"too_many_values": False}) for name, each in context.items()}
    crowded = [
        f"Most values of {name} are too rare to judge." for name, each in context.items() if each["too_many_values"]
    ]
    return " ".join([context_in_words(findings), *crowded]).strip()


def segment_tables(test: dict[str, Any]) -> list[PrintedTable]:
    """One for each column or pair that matters. In the others, every segment has the overall leader."""
    table = _revenue_table if is_revenue(test) else _table
    return [table(name, feature) for name, feature in test.get("context", {}).items() if feature["matters"]]


def _revenue_table(name: str, feature: dict[str, Any]) -> PrintedTable:
    rows, values = _table(name, feature).rows, list(feature["values"].values())[:MOST_SEGMENTS]
    money = per_thousand(row["revenue"] / row["impressions"] for row in values)
    for cells, row in zip(rows, values, strict=False):
        own = row["ads"].get(row["leader"], {"revenue": 0, "impressions": 0})
        rest = {key: row[key] - own[key] for key in ("revenue", "impressions")}
        rates = [money(part["revenue"] / part["impressions"]) if part["impressions"] else "-" for part in (own, rest)]
        cells[3:] = [f"{row['revenue']:,.2f}", *rates]
    return PrintedTable(
        [name, "leading ad", "impressions", "revenue", "its per 1,000", "others' per 1,000"], rows, text_columns=2
    )


def _table(name: str, feature: dict[str, Any]) -> PrintedTable:
    values = list(feature["values"].items())
    places = decimals(row["clicks"] / row["impressions"] for _, row in values)
    rows = []
    for value, row in values[:MOST_SEGMENTS]:
        own = row["ads"].get(row["leader"], {"clicks": 0, "impressions": 0})
        rates = [
            rate(own["clicks"], own["impressions"], places),
            rate(row["clicks"] - own["clicks"], row["impressions"] - own["impressions"], places),
        ]
        text = value if value.isprintable() else repr(value)
        rows.append([text, row["leader"] or "-", f"{row['impressions']:,}", f"{row['clicks']:,}", *rates])
    if others := feature["other_impressions"] + sum(row["impressions"] for _, row in values[MOST_SEGMENTS:]):
        rows.append(["(other or missing)", "-", f"{others:,}", "-", "-", "-"])
    return PrintedTable([name, "leading ad", "impressions", "clicks", "its rate", "others' rate"], rows, text_columns=2)
