"""Tells the user what a command changed, and whether it has taken effect."""

from typing import Annotated

from typer import Option

from adbandit._kafka.api import Cluster
from consumer.admin.campaigns.sending import Sent, report_on_workers
from consumer.cli.terminal import say
from consumer.clock import Clock
from consumer.config.settings import Settings

DryRun = Annotated[bool, Option("--dry-run", help="Show what would change, and change nothing.")]


def announce(cluster: Cluster, settings: Settings, change: Sent, dry_run: bool = False) -> None:
    for line in change.lines or ["Nothing to change."]:
        say(line)
    if change.lines and change.ends:
        say(report_on_workers(cluster, settings, change, Clock()))
    if dry_run:
        say("Dry run: nothing was changed.")
