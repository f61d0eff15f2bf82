"""Broker, worker and replay in one go."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from adbandit._kafka import connect
from consumer.admin.status.subject import Subject, read_subject
from consumer.cli.status_text import rate
from consumer.cli.terminal import print_table, say
from consumer.clock import Clock
from consumer.config.files import some_of, write_text
from consumer.config.settings import Settings
from consumer.pages import verdicts
from consumer.pages.campaign import CampaignView
from consumer.pages.demo import Demo
from consumer.pages.span import Span
from policies.bandits import uniform
from policies.serving import modelled
from policies.serving.registry import DEFAULT_POLICY, POLICIES
from producer_sim.compare.reading.matrix import Matrix, read_rounds, synthetic
from producer_sim.demo import charts
from producer_sim.demo.learning import Learning
from producer_sim.demo.surroundings import as_typed, scratch_app
from producer_sim.drivers.devices import ADS, BATCH, DEVICES, RATES, Visitors
from producer_sim.drivers.player import Player
from producer_sim.drivers.replay import Replay
from producer_sim.drivers.runners import play_in_process, play_with_own_worker
from producer_sim.drivers.servers import InMemory, ThroughClient

ROUND_TRIPS = 400
REPORTED = modelled.PROVE.name  # Fixed beforehand: the clearest of five verdicts would be wrong more often than one.
IN_A_FEW_WORDS = {
    "adaptive": "the default: aims at the most clicks, and follows changes",
    "prove": "gives up some clicks to name the winner sooner",
    "thompson": "shows each ad as often as it is likely to be the best",
    "ucb": "shows the ad whose rate could be the highest",
    "uniform": "splits evenly, like an A/B test, and learns nothing",
}


def run_demo(file: Path | None, base: Settings, chart: Path, seed: int) -> None:
    matrix = read_rounds(file) if file else synthetic(seed=seed)
    charts.check_target(chart)
    rounds, totals = len(matrix.cells), matrix.cells.sum(axis=0, dtype=float)
    batch, is_best = -(-rounds // ROUND_TRIPS), totals == totals.max()
    replays = {policy: Replay(matrix, policy, batch, seed) for policy in POLICIES}
    players = list(replays.values())
    best = some_of([ad for ad, flag in zip(matrix.ads, is_best, strict=True) if flag])
    source = str(file) if file else "a synthetic sample"
    with scratch_app(base) as settings:
        say(f"\nReplaying {source}: {rounds:,} visitors, {len(matrix.ads)} ads.")
        for line in matrix.notes if file else ():
            say(line)
        say("Each policy gets the same visitors, and sees only the clicks on the ads that it shows.\n")
        for policy in replays:
            say(f"  {policy:<9} {IN_A_FEW_WORDS.get(policy, '')}".rstrip())
        say(f"\nBest ad in hindsight: {best}, with {totals.max():,.0f} clicks if it were always shown.")
        learning = Learning(players, is_best, batch)
        learning.start("No policy is told that. This is the share of the traffic that each gives it:\n")
        subject = _play(settings, players, replays[REPORTED], learning)
    _show(matrix, players, chart, synthetic=file is None)
    clicks = {policy: int(replay.clicks.sum()) for policy, replay in replays.items()}
    sample = file.name if file else "a synthetic sample"
    about = (
        f"It replays {sample} of {rounds:,} visitors, at simulated times. This is the campaign with the policy "
        f"{REPORTED}, which {IN_A_FEW_WORDS[REPORTED]}. On the same visitors, the default policy earned "
        f"{clicks[DEFAULT_POLICY]:,} clicks, and an even split {clicks[uniform.POLICY.name]:,}."
    )
    demo = Demo(about, f"Demo: which of {len(matrix.ads):,} ads is best?")
    _report(subject, chart, demo, f"The answer, from the campaign with the policy {REPORTED}:")


def run_context_demo(base: Settings, chart: Path, seed: int) -> None:
    charts.check_target(chart)
    with scratch_app(base) as settings, closing(ThroughClient() if settings else InMemory()) as server:
        runs = [Visitors(server, with_context, seed) for with_context in (False, True)]
        visitors = f"{runs[0].rounds:,} synthetic visitors, whose best ad depends on their device"
        say(f"\nServing {visitors}.")
        say('Two campaigns get the same visitors. One has context = ["device"].\n')
        learning = Learning(runs, RATES.max(axis=1, keepdims=True) == RATES, BATCH)
        learning.start("This is the share of the visitors who get the best ad for their device:\n")
        subject = _play(settings, runs, runs[-1], learning)
    _show_devices(runs, chart)
    demo = Demo(f"It serves {visitors}. This is the campaign that is told the device.", "Demo: the best ad by device")
    _report(subject, chart, demo, "The answer, from the campaign with context:")


def _play(settings: Settings | None, players: Sequence[Player], reported: Player, learning: Learning) -> Subject:
    if settings:
        play_with_own_worker(settings, players, learning.step)
        with closing(connect(settings.connection())) as cluster:
            subject = read_subject(cluster, settings, reported.campaign, Clock())
    else:
        subject = read_subject(play_in_process(players, learning.step), Settings(), reported.campaign, Clock())
    learning.step()
    say("")
    return subject


def _report(subject: Subject, chart: Path, demo: Demo, opening: str) -> None:
    """The terminal's answer is the report's own heading."""
    view = CampaignView(subject, Span())
    write_text(file := chart.with_suffix(".html"), view.html(Clock().now_ms(), demo=demo))
    say(f"The report is in {file}")
    say(f"To keep a demo running with its results page: {as_typed('adbandit-sim')} demo --live")
    say(f"\n{opening}\n{verdicts.sentence(view.finding)}")
    for feature in view.finding.depends_on:
        for value, segment in view.result.answers.context[feature].values.items():
            say(f"  {value}: {segment.leader}")
    if view.finding.verdict == "open" and not view.finding.depends_on:
        say(f"{view.total.impressions:,} visitors were not enough to name a winner.")


def _show(matrix: Matrix, replays: list[Replay], chart: Path, synthetic: bool) -> None:
    rows, shown = [], {}
    for replay in sorted(replays, key=lambda replay: -replay.clicks.sum()):
        policy, clicks = replay.spec.policy, int(replay.clicks.sum())
        most_shown = "-" if policy == uniform.POLICY.name else matrix.ads[replay.shown.argmax()]
        rows.append([policy, most_shown, f"{clicks:,}", rate(clicks, replay.served)])
        shown[policy] = replay.shown.tolist()
    print_table(["policy", "most shown", "clicks", "click rate"], rows, text_columns=2)
    title = "How often each ad was shown" + (" (synthetic data)" if synthetic else "")
    say(f"\n{title}")
    charts.print_histogram(matrix.ads, shown)
    charts.save(charts.histogram(matrix.ads, shown, title), chart)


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
    charts.save(charts.by_segment(ADS, labels, {run.label: run.shown for run in runs}, title), chart)
