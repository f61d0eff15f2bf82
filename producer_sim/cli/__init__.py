"""The `adbandit-sim` command."""

import signal

from consumer.cli.program import new_app, run_app
from producer_sim.cli import broker, compare, demo, replay

app = new_app("adbandit-sim", "Tries adbandit on a CSV file.")
app.command("demo")(demo.demo)
app.command("replay")(replay.replay)
app.command("compare")(compare.compare_files)
app.command("broker")(broker.broker)


def main() -> None:
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):  # Unwind as for Ctrl-C, so that nothing is left running.
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.default_int_handler)
    run_app(app)
