"""Broker, worker and replay in one go."""

import io
import logging
import shlex
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from adbandit._errors import AdbanditError, Unavailable
from adbandit._kafka import connect
from consumer.admin.status.subject import Subject, read_subject
from consumer.cli.status_text import rate
from consumer.cli.terminal import err, print_table, say
from consumer.clock import Clock
from consumer.config.files import write_bytes, write_text
from consumer.config.settings import Settings
from consumer.pages.campaign import CampaignView
from consumer.pages.span import Span
from policies.serving.registry import DEFAULT_POLICY, EARNERS
from producer_sim.brokers import local
from producer_sim.brokers.find import find_broker, remove_app, scratch_settings
from producer_sim.compare.reading.matrix import Matrix, read_rounds, synthetic
from producer_sim.demo import charts
from producer_sim.drivers.devices import ADS, BATCH, DEVICES, RATES, Visitors
from producer_sim.drivers.player import Player
from producer_sim.drivers.replay import Replay
from producer_sim.drivers.runners import play_in_process, play_with_own_worker
from producer_sim.drivers.servers import InMemory, ThroughClient

ROUND_TRIPS = 400


def run_demo(file: Path | None, base: Settings, chart: Path, seed: int) -> None:
    matrix = read_rounds(file) if file else synthetic(seed=seed)
    _check(chart)
    rounds = len(matrix.cells)
    batch = -(-rounds // ROUND_TRIPS)
    replays = [Replay(matrix, policy, batch, seed) for policy in EARNERS]
    source = str(file) if file else "a synthetic sample with the classic file's click rates"
    with scratch_app(base) as settings:
        say(f"Replaying {source}: {rounds:,} rounds, {len(matrix.ads)} ads.")
        for line in matrix.notes if file else ():
            say(line)
        say(f"The policies run side by side, in batches of {batch:,} from each recommendation.\n")
        subject = _play(settings, replays, next(each for each in replays if each.spec.policy == DEFAULT_POLICY))
    _show(matrix, replays, chart, synthetic=file is None)
    _report(subject, chart)


def run_context_demo(base: Settings, chart: Path, seed: int) -> None:
    _check(chart)
    with scratch_app(base) as settings, closing(ThroughClient() if settings else InMemory()) as server:
        runs = [Visitors(server, with_context, seed) for with_context in (False, True)]
        say(f"Serving {runs[0].rounds:,} synthetic visitors, whose best ad depends on their device.")
        say(f'Two campaigns run side by side, in batches of {BATCH:,}. One has context = ["device"].\n')
        subject = _play(settings, runs, runs[-1])
    _show_devices(runs, chart)
    _report(subject, chart)


def _play(settings: Settings | None, players: Sequence[Player], reported: Player) -> Subject:
    if not settings:
        return read_subject(play_in_process(players), Settings(), reported.campaign, Clock())
    play_with_own_worker(settings, players)
    with closing(connect(settings.connection())) as cluster:
        return read_subject(cluster, settings, reported.campaign, Clock())


def _report(subject: Subject, chart: Path) -> None:
    write_text(file := chart.with_suffix(".html"), CampaignView(subject, Span()).html(Clock().now_ms()))
    say(f"The report of campaign {subject.case.name} is in {file}")
    program = "adbandit-sim"
    if Path(sys.argv[0]).name == program and not shutil.which(program):  # As under `make demo`.
        program = shlex.quote(sys.argv[0])
    say(f"\nTo keep a demo running with its results page:\n\n    {program} demo --live")


def _check(chart: Path) -> None:
    if not chart.parent.is_dir():
        raise AdbanditError(f"Cannot write {chart}: there is no folder {chart.parent}.")
    if _format(chart) not in FigureCanvasBase.get_supported_filetypes():
        raise AdbanditError(f"Cannot write {chart}: end its name with .png, .svg or .pdf.")


@contextmanager
def scratch_app(base: Settings, sales: bool = False) -> Iterator[Settings | None]:
    """The settings of a scratch app, or None if there is no broker to be had."""
    logging.getLogger("consumer").setLevel(logging.ERROR)  # Ctrl-C stops the broker under the worker.
    given = base.bootstrap_servers if "bootstrap_servers" in base.model_fields_set else None
    starting = err.status("Starting Kafka (the first run downloads 43 MB)")
    starting.start()
    try:
        with find_broker(given) as broker:
            starting.stop()
            if broker.address:
                why = f", because {broker.passed_over}" if broker.passed_over else ""
                say(f"Running on {broker.description}{why}.")
            else:
                say(f"Running in-process, without Kafka: {broker.description}.")
                if local.what_is_missing():
                    say(local.HOW_TO_GET)
            settings = scratch_settings(base, "demo", broker) if broker.address else None
            if settings and sales:
                settings = settings.model_copy(update={"conversions_topic": f"{settings.app_id}.conversions"})
            try:
                yield settings
            finally:
                if settings and not broker.temporary:
                    with suppress(Unavailable):
                        remove_app(settings)
    finally:
        starting.stop()


def _format(chart: Path) -> str:
    return chart.suffix[1:].lower() or "png"


def _show(matrix: Matrix, replays: list[Replay], chart: Path, synthetic: bool) -> None:
    results = sorted((replay.result() for replay in replays), key=lambda result: -result["clicks"])
    shown = {r["policy"]: [counts["impressions"] for counts in r["ads"].values()] for r in results}
    print_table(
        ["policy", "most shown", "clicks", "click rate"],
        (
            [
                r["policy"],
                max(r["ads"], key=lambda ad: r["ads"][ad]["impressions"]) if r["policy"] != "uniform" else "-",
                f"{r['clicks']:,}",
                rate(r["clicks"], r["impressions"]),
            ]
            for r in results
        ),
        text_columns=2,
    )
    totals = matrix.cells.sum(axis=0, dtype=float)
    best = " and ".join(ad for ad, total in zip(matrix.ads, totals, strict=True) if total == totals.max())
    say(f"\nBest ad: {best}. Showing it every time would have earned {totals.max():,.0f} clicks.\n")
    title = "How often each ad was shown" + (" (synthetic data)" if synthetic else "")
    say(title)
    charts.print_histogram(matrix.ads, shown)
    _save(charts.histogram(matrix.ads, shown, title), chart)


def _show_devices(runs: list[Visitors], chart: Path) -> None:
    rows = []
    for at, device in enumerate(DEVICES):
        for run in runs:
            shown, clicks = run.shown[at], int(run.clicks[at].sum())
            most = f"{ADS[shown.argmax()]} ({shown.max() / shown.sum():.0%})"
            rows.append([device, ADS[RATES[at].argmax()], run.label, most, rate(clicks, shown.sum())])
    print_table(["device", "best ad", "campaign", "most shown", "click rate"], rows, text_columns=4)
    plain, aware = (int(run.clicks.sum()) for run in runs)
    say(f"\nWith context: {aware:,} clicks. Without: {plain:,}. That is {aware / plain - 1:+.0%}.")
    expected = runs[0].shown.sum(axis=1)[:, None] * RATES
    say(
        f"The best ad for each device would earn about {expected.max(axis=1).sum():,.0f}, "
        f"and the best single ad about {expected.sum(axis=0).max():,.0f}."
    )
    labels = [f"{device}\n(best: {ADS[best]})" for device, best in zip(DEVICES, RATES.argmax(axis=1), strict=True)]
    title = "Which ads each device was shown (synthetic data)"
    _save(charts.by_segment(ADS, labels, {run.label: run.shown for run in runs}, title), chart)


def _save(figure: Figure, chart: Path) -> None:
    try:
        figure.savefig(image := io.BytesIO(), format=_format(chart), dpi=130)
    except (OSError, RuntimeError, ValueError) as error:
        raise AdbanditError(f"Cannot write {chart}: {error}") from error
    write_bytes(chart, image.getvalue())
    say(f"\nThe chart is in {chart}")
