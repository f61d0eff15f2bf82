"""`adbandit-sim demo`."""

from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

from consumer.cli.flags import ConnectionFlags, connection_flags
from consumer.cli.web import require_web
from producer_sim.cli.flags import Rounds, Seed
from producer_sim.demo.run import run_context_demo, run_demo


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
