"""Speed and memory on real Kafka. Run it alone on a quiet Linux machine."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.on_kafka import (
    campaigns_api,
    commands,
    deleted,
    flink,
    large_ui,
    latency,
    live,
    live_regret,
    pages,
    routes,
    scale,
    serving,
    state,
    throughput,
)
from benchmarks.on_kafka.lab import Lab, peers_python, report
from producer_sim.brokers.find import find_broker

PARTS = {
    "flink": flink.against_flink,
    "peers": throughput.against_peers,
    "quix": throughput.against_quix,
    "release": throughput.against_release,
    "features": throughput.with_features,
    "shapes": throughput.shapes,
    "sharing": throughput.sharing,
    "growth": throughput.growth,
    "quiet": latency.quiet,
    "steady": latency.steady,
    "flat": latency.flat,
    "live": live.busy_campaigns,
    "old": live.old_campaigns,
    "regret": live_regret.in_real_time,
    "choose": latency.choose,
    "serve": serving.against_empty,
    "campaigns": scale.many_campaigns,
    "commands": commands.among_many,
    "moving": commands.moving_everything,
    "deleted": deleted.after_many_deletes,
    "pages": pages.page_speed,
    "ui-memory": large_ui.many_ids,
    "routes": routes.every_route,
    "api": campaigns_api.new_campaigns,
    "idle": state.idle,
    "large": state.large,
    "failover": state.failover,
    "json": commands.status_as_json,
}


def main(
    parts: Annotated[list[str] | None, typer.Argument(help=f"Default: all of {', '.join(PARTS)}.")] = None,
    events: int = 2_000_000,
    slow_peer_events: Annotated[int, typer.Option(help="For Quix Streams and deciding per event.")] = 2_000_000,
    repeats: int = 3,
) -> None:
    chosen = parts or list(PARTS)
    if unknown := set(chosen) - PARTS.keys():
        raise typer.BadParameter(f"there is no part {unknown.pop()!r}.")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Or the time of every command would include compiling its source.
    python = peers_python() if {"peers", "quix", "choose"} & set(chosen) else Path()
    with find_broker(None) as broker:
        if not broker.address:
            sys.exit(f"The benchmarks need Kafka: {broker.description}.")
        report("measure", "result")
        for name in chosen:
            PARTS[name](Lab(broker, events, slow_peer_events, repeats, python))


if __name__ == "__main__":
    typer.run(main)
