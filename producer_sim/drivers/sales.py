"""Runs a world with sales against a worker, checks the worker's totals, and prints the revenue."""

from collections.abc import Callable
from typing import Any

from adbandit._errors import AdbanditError
from adbandit._kafka.api import Cluster
from consumer.admin.status.read import read_status
from consumer.cli.terminal import print_table, say
from consumer.clock import Clock
from consumer.config.settings import Settings
from consumer.worker.loop import Worker
from producer_sim.brokers.memory import MemoryCluster
from producer_sim.drivers.lockstep import PATIENCE_SECONDS
from producer_sim.drivers.runners import play_with_progress
from producer_sim.drivers.shoppers import Shoppers

NO_TOPIC = (
    "A world with sales needs conversions_topic. Set ADBANDIT_CONVERSIONS_TOPIC here and for the worker, "
    "or use --in-process."
)
NOT_COUNTED = "The worker did not count the orders that were sent. Start it with the same conversions_topic."
RETRY_SECONDS = 0.5


def sell(
    cluster: Cluster, settings: Settings, run: Shoppers, tend: Callable[[], object] = lambda: None
) -> dict[str, Any]:
    """Returns the result once the worker has every ad's orders and revenue, with the worker's verdict."""
    play_with_progress(cluster, settings, [run], tend)
    clock = Clock()
    deadline = clock.monotonic() + PATIENCE_SECONDS
    while True:
        tend()
        status = read_status(cluster, settings, clock, exact=True, only=run.campaign).as_json()
        if run.is_counted_in(status):
            return run.result() | {"verdict": status["campaigns"][run.campaign]["summary"]}
        if clock.monotonic() > deadline or "unclicked" not in status["ledger"]:
            raise AdbanditError(NOT_COUNTED)
        clock.sleep(RETRY_SECONDS)


def sell_in_process(run: Shoppers) -> dict[str, Any]:
    clock, settings = Clock(), Settings(linger_seconds=0, conversions_topic="conversions")
    cluster = MemoryCluster(clock)
    return sell(cluster, settings, run, Worker(cluster, settings, clock).step)


def print_sales(result: dict[str, Any]) -> None:
    counts = ["impressions", "clicks", "conversions"]
    print_table(
        ["ad", *counts, "revenue", "true revenue per 1,000"],
        (
            [
                ad,
                *(f"{row[key]:,}" for key in counts),
                f"{row['revenue']:,.2f}",
                f"{1000 * row['true_revenue_per_impression']:,.2f}",
            ]
            for ad, row in result["ads"].items()
        ),
    )
    say(
        "\n{revenue:,.2f} in revenue from {conversions:,} orders, {clicks:,} clicks and {impressions:,} impressions "
        "({campaign}). The worker counted the same revenue. {conversions_after_the_end:,} of the orders came after "
        "the last batch.\n\n{best_ad} truly earns most, and {most_clicked_ad} has the highest click rate.".format(
            **result
        )
    )
    say(
        "On average, the ads as served earn {as_served:,.0f}, an even split {even_split:,.0f}, and the best ad alone "
        "{best_ad:,.0f}.".format(**result["expected_revenue"])
    )
    say(f"\nThe worker's verdict on {result['reward']}: {result['verdict']}")
