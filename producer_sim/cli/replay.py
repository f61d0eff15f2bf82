"""`adbandit-sim replay`."""

import math
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Annotated, Any

from pydantic import ValidationError
from typer import BadParameter, Option

from adbandit._errors import AdbanditError
from adbandit._kafka import connect
from adbandit._kafka.api import Cluster
from consumer.cli.flags import ConnectionFlags, JsonFlag, connection_flags
from consumer.cli.status_text import rate
from consumer.cli.terminal import note, print_json, print_table, say
from consumer.config.event_format import EventFormat
from consumer.config.files import suggest
from consumer.config.settings import Settings
from policies.rewards import REWARDS
from policies.serving.registry import DEFAULT_POLICY, POLICIES
from producer_sim.cli.flags import ClickDelay, Rounds, Seed, known_policy
from producer_sim.compare.reading.matrix import read_rounds, synthetic
from producer_sim.drivers.lockstep import refuse_real_traffic
from producer_sim.drivers.realtime import serve_steadily
from producer_sim.drivers.replay import Replay
from producer_sim.drivers.runners import play_in_process, play_with_progress
from producer_sim.drivers.sales import NO_TOPIC, print_sales, sell, sell_in_process
from producer_sim.drivers.shoppers import Shoppers
from producer_sim.worlds.shops import SHAPES, shop


def known_reward(name: str | None) -> str | None:
    if name is not None and name not in REWARDS:
        raise BadParameter(f"unknown reward {name!r}. {suggest(name, list(REWARDS))}")
    return name


def known_world(name: str | None) -> str | None:
    if name is not None and (name := name.replace("-", " ")) not in SHAPES:
        raise BadParameter(f"unknown world {name!r}. {suggest(name, list(SHAPES))}")
    return name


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
    if (loop and not per_second) or (per_second and (in_process or batch > 1 or math.isnan(per_second))):
        raise BadParameter("--loop needs --rate N, which goes with neither --in-process nor --batch.")
    matrix = read_rounds(file) if file else synthetic(seed=seed)
    for line in matrix.notes:
        note(line)
    run = Replay(matrix, policy, batch, seed, click_delay)
    if in_process:
        play_in_process([run])
    else:
        _replay_on_kafka(settings, run, per_second, loop, force)
    (print_json if as_json else _print_replay)(run.result())


def _replay_on_kafka(settings: Settings, run: Replay, per_second: float | None, loop: bool, force: bool) -> None:
    with _cluster_to_play_on(settings, [settings.impressions, settings.clicks], force) as cluster:
        if per_second:
            note(f"Serving {per_second:g} impressions a second as campaign {run.campaign}. Ctrl-C stops.")
            serve_steadily(cluster, settings, run, per_second, loop)
        else:
            play_with_progress(cluster, settings, [run])


def _print_replay(result: dict[str, Any]) -> None:
    rows = []
    for ad, counts in result["ads"].items():
        impressions, clicks = counts["impressions"], counts["clicks"]
        rows.append([ad, f"{impressions:,}", f"{clicks:,}", rate(clicks, impressions)])
    print_table(["ad", "impressions", "clicks", "rate"], rows)
    say(f"\n{result['clicks']:,} clicks from {result['impressions']:,} impressions ({result['campaign']}).")
    if result["late_clicks"]:
        say(f"{result['late_clicks']:,} more clicks came after the window, and do not count.")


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
    with _cluster_to_play_on(settings, [settings.impressions, settings.clicks, settings.conversions], force) as cluster:
        return sell(cluster, settings, run)


@contextmanager
def _cluster_to_play_on(settings: Settings, formats: list[EventFormat], force: bool) -> Iterator[Cluster]:
    """`formats` are those of the kinds of event that will be sent."""
    if any(each != EventFormat() for each in formats):
        raise AdbanditError("A replay sends events in the default format, but these settings map another.")
    with closing(connect(settings.connection())) as cluster:
        if not force:
            refuse_real_traffic(cluster, settings)
        yield cluster
