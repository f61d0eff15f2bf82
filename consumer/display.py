"""`status` for people."""

from typing import Any

from consumer.terminal import print_table, say


def rate(clicks: float, impressions: float) -> str:
    return f"{clicks / impressions:.2%}" if impressions else "-"


def span(low: float, high: float) -> str:
    return f"{low:.2%} to {high:.2%}"


def print_status(status: dict[str, Any]) -> None:
    if not status["campaigns"]:
        say("No campaigns are declared. Run `adbandit apply FILE`.\n")
    for name, campaign in status["campaigns"].items():
        verdict = "no clear winner yet" if campaign["winner"] is None else f"{campaign['winner']} is the winner"
        say(f"{name} ({campaign['policy']}): {verdict}")
        print_table(
            ["ad", "impressions", "clicks", "rate", "95% interval", "weight"],
            (
                [
                    ad,
                    f"{row['impressions']:,}",
                    f"{row['clicks']:,}",
                    rate(row["clicks"], row["impressions"]),
                    span(*row["interval"]),
                    f"{row['weight']:.1%}",
                ]
                for ad, row in campaign["ads"].items()
            ),
        )
        say("")
    say("Ledger: " + ", ".join(f"{count:,} {outcome}" for outcome, count in status["ledger"].items()))
