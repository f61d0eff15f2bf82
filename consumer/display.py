"""`status` for people."""

from typing import Any

from consumer.terminal import print_table, say


def rate(clicks: float, impressions: float) -> str:
    return f"{clicks / impressions:.2%}" if impressions else "-"


def print_status(status: dict[str, Any]) -> None:
    if not status["campaigns"]:
        say("No campaigns are declared. Run `adbandit apply FILE`.\n")
    for name, campaign in status["campaigns"].items():
        say(f"{name} ({campaign['policy']})")
        print_table(
            ["ad", "impressions", "clicks", "rate", "weight"],
            (
                [
                    ad,
                    f"{row['impressions']:,}",
                    f"{row['clicks']:,}",
                    rate(row["clicks"], row["impressions"]),
                    f"{row['weight']:.1%}",
                ]
                for ad, row in campaign["ads"].items()
            ),
        )
        say("")
    say("Ledger: " + ", ".join(f"{count:,} {outcome}" for outcome, count in status["ledger"].items()))
