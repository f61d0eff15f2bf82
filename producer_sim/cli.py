"""The `adbandit-sim` command."""

import signal
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from adbandit._errors import AdbanditError
from adbandit._kafka import connect
from consumer.display import rate
from consumer.settings import load_settings
from consumer.terminal import (
    AppId,
    Config,
    Json,
    Servers,
    new_app,
    note,
    print_json,
    print_table,
    run_app,
    say,
)
from consumer.userfiles import suggest
from policies import DEFAULT_POLICY, POLICIES
from producer_sim.demo import run_demo
from producer_sim.local_kafka import KAFKA_VERSION, LocalKafka
from producer_sim.matrix import read_rounds
from producer_sim.replay import Replay, refuse_real_traffic
from producer_sim.stage import play_in_process, play_with_progress

app = new_app("Tries adbandit on a CSV file.")


def known_policy(name: str) -> str:
    if name not in POLICIES:
        raise BadParameter(f"unknown policy {name!r}. {suggest(name, list(POLICIES))}")
    return name


Seed = Annotated[int, Option(min=0, max=2**63 - 1, show_default=False, help="Default: 0.", metavar="N")]
ROUNDS_HELP = "A CSV with a column per ad and a row per visitor: 1 if they would click it."


@app.command()
def demo(
    file: Annotated[Path | None, Argument(help=f"{ROUNDS_HELP} Default: a synthetic sample.")] = None,
    chart: Annotated[Path, Option(help="Where to write the histogram.")] = Path("adbandit-demo.png"),
    seed: Seed = 0,
    servers: Annotated[
        str | None, Option("--bootstrap-servers", metavar="HOST:PORT", help="Default: start a broker.")
    ] = None,
    config: Config = None,
) -> None:
    """Start a broker and a worker, replay a file under every policy, and chart the result."""
    run_demo(file, load_settings(config, bootstrap_servers=servers), chart, seed)


@app.command()
def replay(
    file: Annotated[Path, Argument(help=ROUNDS_HELP)],
    policy: Annotated[str, Option(callback=known_policy, help=", ".join(POLICIES))] = DEFAULT_POLICY,
    batch: Annotated[int, Option(min=1, max=100_000, help="Rounds served from one recommendation.")] = 1,
    seed: Seed = 0,
    in_process: Annotated[bool, Option("--in-process", help="Use a worker and a broker in memory.")] = False,
    force: Annotated[bool, Option("--force", help="Write to topics that hold other traffic.")] = False,
    servers: Servers = None,
    app_id: AppId = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """Play the ad server from a CSV, against a running worker."""
    settings = load_settings(config, bootstrap_servers=servers, app_id=app_id)
    matrix = read_rounds(file)
    for line in matrix.notes:
        note(line)
    run = Replay(matrix, policy, batch, seed)
    if in_process:
        play_in_process([run])
    else:
        with closing(connect(settings.connection())) as cluster:
            if not force:
                refuse_real_traffic(cluster, settings)
            play_with_progress(cluster, settings, [run])
    result = run.result()
    if as_json:
        print_json(result)
        return
    rows = [(ad, c["impressions"], c["clicks"]) for ad, c in result["ads"].items()]
    print_table(
        ["ad", "impressions", "clicks", "rate"], ([ad, f"{n:,}", f"{k:,}", rate(k, n)] for ad, n, k in rows)
    )
    say(f"\n{result['clicks']:,} clicks from {result['impressions']:,} impressions ({run.campaign}).")


@app.command()
def broker(
    port: Annotated[int, Option(min=1, max=65535)] = 9092,
    folder: Annotated[Path | None, Option("--dir", help="Keeps the data. Default: deleted on exit.")] = None,
) -> None:
    """Run a local Apache Kafka until Ctrl-C. Needs Java 17+ and Maven."""
    with ExitStack() as stack:
        kafka = LocalKafka(folder or Path(stack.enter_context(tempfile.TemporaryDirectory())), port)
        stack.callback(kafka.stop, 20 if folder else 0)
        kafka.start()
        say(f"Apache Kafka {KAFKA_VERSION} is ready at {kafka.address}. Ctrl-C stops it.")
        if kafka.process and kafka.process.wait():
            raise AdbanditError(f"Kafka stopped with exit code {kafka.process.returncode}.")


def main() -> None:
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):  # Unwind as for Ctrl-C, so that nothing is left running.
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.default_int_handler)
    run_app(app)
