"""The `adbandit-sim` command."""

import math
import signal
import tempfile
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import ValidationError
from typer import Argument, BadParameter, Option

from adbandit._errors import AdbanditError
from adbandit._kafka import connect
from consumer.cli.flags import ConnectionFlags, JsonFlag, connection_flags
from consumer.cli.program import new_app, run_app
from consumer.cli.status_text import rate
from consumer.cli.terminal import note, print_json, print_table, say
from consumer.cli.web import require_web
from consumer.config.event_format import EventFormat
from consumer.config.files import suggest, write_text
from consumer.config.settings import Settings
from policies.rewards import REWARDS
from policies.serving.registry import DEFAULT_POLICY, EARNERS, POLICIES
from producer_sim.brokers.local import KAFKA_VERSION, LocalKafka
from producer_sim.compare.both_answers import with_revenue
from producer_sim.compare.judging.runs import Plan
from producer_sim.compare.logs.export import check_target, write_export
from producer_sim.compare.logs.log import Asked
from producer_sim.compare.printout import print_answers, print_policies
from producer_sim.compare.reading.dataset import Dataset, read_dataset
from producer_sim.compare.reading.matrix import read_rounds, synthetic
from producer_sim.compare.report import page
from producer_sim.compare.result import can_be_played, compare, with_simulation
from producer_sim.demo.run import run_context_demo, run_demo
from producer_sim.drivers.lockstep import refuse_real_traffic
from producer_sim.drivers.realtime import serve_steadily
from producer_sim.drivers.replay import Replay
from producer_sim.drivers.runners import play_in_process, play_with_progress
from producer_sim.drivers.sales import NO_TOPIC, print_sales, sell, sell_in_process
from producer_sim.drivers.shoppers import Shoppers
from producer_sim.worlds.shops import SHAPES, shop

app = new_app("adbandit-sim", "Tries adbandit on a CSV file.")


def known_reward(name: str | None) -> str | None:
    if name is not None and name not in REWARDS:
        raise BadParameter(f"unknown reward {name!r}. {suggest(name, list(REWARDS))}")
    return name


def known_policy(name: str) -> str:
    if name not in POLICIES:
        raise BadParameter(f"unknown policy {name!r}. {suggest(name, list(POLICIES))}")
    return name


def known_world(name: str | None) -> str | None:
    if name is not None and (name := name.replace("-", " ")) not in SHAPES:
        raise BadParameter(f"unknown world {name!r}. {suggest(name, list(SHAPES))}")
    return name


def column(purpose: str) -> Any:
    return Option(metavar="NAME", help=purpose, rich_help_panel="Columns (`none` leaves a role empty)")


def finite(value: float) -> float:
    if not math.isfinite(value):
        raise BadParameter("it must be a number.")
    return value


Seed = Annotated[int, Option(min=0, max=2**63 - 1, show_default=False, help="Default: 0.", metavar="N")]
ClickDelay = Annotated[
    float,
    Option(min=0, max=86_400, callback=finite, metavar="SECONDS", help="The median; 30 s pass per batch."),
]
Rounds = Annotated[
    Path | None, Argument(help="A CSV with a column per ad and a 0/1 row per visitor. Default: a synthetic sample.")
]


@app.command()
@connection_flags(without=["bootstrap_servers", "app_id"])
def demo(
    file: Rounds = None,
    chart: Annotated[Path, Option(help="The histogram. The report goes beside it.")] = Path("adbandit-demo.png"),
    seed: Seed = 0,
    context: Annotated[bool, Option("--context", help="Play a world where the best ad depends on the device.")] = False,
    live: Annotated[bool, Option("--live", help="Keep synthetic campaigns running, with the results pages.")] = False,
    http_port: Annotated[int | None, Option(min=0, max=65535, help="With --live. Default: 9466.")] = None,
    servers: Annotated[
        str | None, Option("--bootstrap-servers", metavar="HOST:PORT", help="Default: start a broker.")
    ] = None,
    *,
    connection: ConnectionFlags,
) -> None:
    """Start a broker and a worker, replay a file under every policy, and write a chart and a report."""
    if context and file:
        raise BadParameter("--context plays a world of its own, and takes no file. For a file's segments, use compare.")
    if (live and (file or context)) or (http_port is not None and not live):
        raise BadParameter("--http-port needs --live, which plays campaigns of its own and takes no file or --context.")
    settings = connection.settings(bootstrap_servers=servers, ui_http_port=http_port)
    if live:
        require_web("adbandit-sim demo --live")
        from producer_sim.demo.live import run_live_demo

        run_live_demo(settings, seed)
    elif context:
        run_context_demo(settings, chart, seed)
    else:
        run_demo(file, settings, chart, seed)


@app.command()
@connection_flags()
def replay(
    file: Rounds = None,
    policy: Annotated[str, Option(callback=known_policy, help=", ".join(POLICIES))] = DEFAULT_POLICY,
    batch: Annotated[
        int | None,
        Option(min=1, max=100_000, help="Rounds served from one recommendation. Default: 1; 5,000 in a world."),
    ] = None,
    world: Annotated[
        str | None, Option(callback=known_world, metavar="NAME", help=f"Play a world with sales: {', '.join(SHAPES)}.")
    ] = None,
    reward: Annotated[
        str | None,
        Option(
            callback=known_reward, metavar="|".join(REWARDS), help="With --world: what to optimise. Default: revenue."
        ),
    ] = None,
    impressions: Annotated[
        int | None, Option(min=1, max=10**9, metavar="N", help="With --world. Default: 1,000,000.")
    ] = None,
    seed: Seed = 0,
    click_delay: ClickDelay = 0,
    in_process: Annotated[bool, Option("--in-process", help="Use a worker and a broker in memory.")] = False,
    per_second: Annotated[
        float | None, Option("--rate", min=0.01, max=100_000, metavar="N", help="Serve N a second, in real time.")
    ] = None,
    loop: Annotated[bool, Option("--loop", help="With --rate: start the file again until Ctrl-C.")] = False,
    force: Annotated[bool, Option("--force", help="Write to topics that hold other traffic.")] = False,
    *,
    connection: ConnectionFlags,
    as_json: JsonFlag = False,
) -> None:
    """Play the ad server from a CSV or a world with sales, against a running worker."""
    settings = connection.settings()
    if world:
        if file or per_second or loop or click_delay:
            raise BadParameter("--world goes with none of a file, --rate, --loop and --click-delay.")
        shoppers = _shoppers(world, policy, reward or "revenue", seed, batch, impressions)
        sales = sell_in_process(shoppers) if in_process else _sell_on_kafka(settings, shoppers, force)
        (print_json if as_json else print_sales)({"world": world} | sales)
        return
    if reward or impressions:
        raise BadParameter("--reward and --impressions need --world NAME.")
    batch = batch or 1
    matrix = read_rounds(file) if file else synthetic(seed=seed)
    for line in matrix.notes:
        note(line)
    if (loop and not per_second) or (per_second and (in_process or batch > 1 or math.isnan(per_second))):
        raise BadParameter("--loop needs --rate N, which goes with neither --in-process nor --batch.")
    run = Replay(matrix, policy, batch, seed, click_delay)
    if in_process:
        play_in_process([run])
    else:
        with closing(connect(settings.connection())) as cluster:
            _refuse_mappings(settings.impressions, settings.clicks)
            if not force:
                refuse_real_traffic(cluster, settings)
            if per_second:
                note(f"Serving {per_second:g} impressions a second as campaign {run.campaign}. Ctrl-C stops.")
                serve_steadily(cluster, settings, run, per_second, loop)
            else:
                play_with_progress(cluster, settings, [run])
    result = run.result()
    if as_json:
        print_json(result)
        return
    rows = [(ad, c["impressions"], c["clicks"]) for ad, c in result["ads"].items()]
    print_table(["ad", "impressions", "clicks", "rate"], ([ad, f"{n:,}", f"{k:,}", rate(k, n)] for ad, n, k in rows))
    say(f"\n{result['clicks']:,} clicks from {result['impressions']:,} impressions ({run.campaign}).")
    if result["late_clicks"]:
        say(f"{result['late_clicks']:,} more clicks came after the window, and do not count.")


def _refuse_mappings(*formats: EventFormat) -> None:
    if any(each != EventFormat() for each in formats):
        raise AdbanditError("A replay sends events in the default format, but these settings map another.")


def _shoppers(name: str, policy: str, reward: str, seed: int, batch: int | None, impressions: int | None) -> Shoppers:
    world = shop(name, seed)
    rounds = impressions or world.batches * world.batch
    try:
        return Shoppers(replace(world, batch=batch or world.batch), policy, reward, seed, rounds)
    except ValidationError as error:
        raise BadParameter(f"{error.errors()[0]['msg'].removeprefix('Value error, ')}.") from None


def _sell_on_kafka(settings: Settings, run: Shoppers, force: bool) -> dict[str, Any]:
    if not settings.conversions_topic:
        raise AdbanditError(NO_TOPIC)
    _refuse_mappings(settings.impressions, settings.clicks, settings.conversions)
    with closing(connect(settings.connection())) as cluster:
        if not force:
            refuse_real_traffic(cluster, settings)
        return sell(cluster, settings, run)


@app.command("compare")
def compare_(
    files: Annotated[list[Path], Argument(help="Totals, a log or a matrix, as CSV, .csv.gz, .xlsx or .parquet.")],
    policies: Annotated[str, Option(metavar="P,Q", help="The two baselines are always added.")] = ",".join(EARNERS),
    runs: Annotated[int | None, Option(min=1, max=100_000, help="Default: 30, or fewer with over 40 ads.")] = None,
    batch: Annotated[
        int | None,
        Option(min=1, max=10**12, metavar="N", help="Default: a 200th of the file; 1,000 for rates."),
    ] = None,
    click_delay: ClickDelay = 0,
    ad_column: Annotated[list[str] | None, column("Names the ad. May be repeated.")] = None,
    click_column: Annotated[str | None, column("Holds counts, yes or no, a click's time, or events.")] = None,
    impressions_column: Annotated[str | None, column("Holds counts of impressions.")] = None,
    value_column: Annotated[
        str | None, column("Holds revenue. The verdict is then about revenue per impression.")
    ] = None,
    conversions_column: Annotated[str | None, column("With --value-column: holds counts of orders.")] = None,
    time_column: Annotated[str | None, column("Holds a date or a time.")] = None,
    visitor_column: Annotated[str | None, column("Identifies the person.")] = None,
    impression_id_column: Annotated[str | None, column("In a log: ties a click to its view.")] = None,
    order_id_column: Annotated[str | None, column("In a log: tells a repeated order from a new one.")] = None,
    currency_column: Annotated[str | None, column("With --value-column: names each row's currency.")] = None,
    probability_column: Annotated[
        str | None, column("Holds the probability with which each row's ad was drawn, as in a bandit's log.")
    ] = None,
    segment_column: Annotated[
        list[str] | None, column("Ads are compared within it, and each value gets a leader. May be repeated.")
    ] = None,
    test_column: Annotated[list[str] | None, column("Each value gets its own verdict. May be repeated.")] = None,
    test: Annotated[str | None, Option(metavar="NAME", help="Only this one of several tests.")] = None,
    sheet: Annotated[list[str] | None, Option(metavar="NAME", help="The sheet of a workbook. May be repeated.")] = None,
    control: Annotated[str | None, Option(metavar="AD", help="State each ad's lift against this one.")] = None,
    leave_out: Annotated[list[str] | None, Option(metavar="AD", help="Ignore this ad. May be repeated.")] = None,
    matrix: Annotated[bool, Option("--matrix", help="Each column is an ad, even if it looks like a log.")] = False,
    report: Annotated[Path | None, Option(metavar="OUT.html", help="Also write a page with charts.")] = None,
    export: Annotated[
        Path | None, Option(metavar="OUT.json", readable=False, help="Also write the counts for `adbandit import`.")
    ] = None,
    seed: Seed = 0,
    as_json: JsonFlag = False,
) -> None:
    """Say which ad won, and play the policies side by side. Needs no broker."""
    names = [known_policy(name.strip()) for name in policies.split(",")]
    if report and (not report.parent.is_dir() or report.resolve() in map(Path.resolve, files)):
        raise BadParameter("--report must be a new file in a folder that exists.")
    single = {"clicks": click_column, "impressions": impressions_column, "currency": currency_column}
    single |= {"impression_id": impression_id_column, "order_id": order_id_column}
    if export:
        check_target(export, files, report)
    if control in (leave_out or ()):
        raise BadParameter(f"{control!r} cannot be both the control and left out.")
    single |= {"time": time_column, "visitor": visitor_column, "value": value_column, "conversions": conversions_column}
    single["probability"] = probability_column
    given = {role: [name] for role, name in single.items() if name is not None}
    given |= {"ad": ad_column or [], "segment": segment_column or [], "test": test_column or []}
    asked = Asked(leave_out or (), for_export=export is not None)
    dataset = read_dataset(files, given, sheet, matrix, asked)
    result = compare(dataset, test, control)
    result = with_revenue(
        result, given, lambda columns: compare(read_dataset(files, columns, sheet, matrix, asked), test, control)
    )
    if not as_json:
        print_answers(result, ", ".join(map(str, files)))
    elif can_be_played(result, dataset):
        note(result.verdict)  # The JSON has to wait for the simulation.
    result = with_simulation(result, dataset, Plan(names, runs, seed, batch, click_delay))
    if as_json:
        print_json(result.as_json())
    else:
        print_policies(result)
    if report:
        write_text(report, page(result, ", ".join(file.name for file in files)))
        note(f"\nThe report is in {report}")
    if export:

        def with_value(name: str) -> Dataset:
            return read_dataset(files, given | {"value": [name]}, sheet, matrix, asked)

        write_export(export, dataset, test, control, None if value_column else with_value)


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
