"""The `adbandit` command."""

import gc
import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from consumer.admin.campaigns import commands as campaigns
from consumer.admin.campaigns.exclude import exclude as exclude_hours
from consumer.admin.status.read import read_status
from consumer.cli import backups, report, setup, web
from consumer.cli.announce import DryRun, announce
from consumer.cli.breakdown import breakdown_as_json, print_breakdown
from consumer.cli.flags import ConnectionFlags, JsonFlag, connection_flags
from consumer.cli.program import new_app, run_app
from consumer.cli.spare_memory import keep_returning_memory
from consumer.cli.status_text import print_status, print_summary
from consumer.cli.terminal import print_json, print_table
from consumer.clock import Clock, iso_time
from consumer.config.campaigns_file import CampaignsFile
from consumer.results.sections.breakdown import By
from consumer.worker.service import serve

app = new_app("adbandit", "Learns which ad to show from impressions and clicks in Kafka.")
OneCampaign = Annotated[str | None, Argument()]
Campaigns = Annotated[list[str], Argument(metavar="CAMPAIGN...")]
Everywhere = Annotated[str | None, Option(metavar="AD", help="This ad, in every campaign that has it.")]
Ad = Annotated[str | None, Argument(help="Default: the whole campaign.")]


@app.command()
@connection_flags()
def run(
    connection: ConnectionFlags,
    http_host: Annotated[str | None, Option(help="Address for /metrics. Default: 127.0.0.1.")] = None,
    http_port: Annotated[int | None, Option(help="Default: 9464. 0 takes any free port.")] = None,
    snapshot_interval: Annotated[float | None, Option(metavar="SECONDS", help="Default: 60.")] = None,
    start_from: Annotated[
        str | None, Option(metavar="earliest|latest|TIME", help="For the first start only. Default: earliest.")
    ] = None,
    accept_gap: Annotated[bool, Option("--accept-gap", help="Go on past input that Kafka deleted.")] = False,
) -> None:
    """Run a worker. Start more with the same app id to share the load."""
    settings = connection.settings(
        http_host=http_host,
        http_port=http_port,
        snapshot_interval_seconds=snapshot_interval,
        start_from=start_from,
        accept_gap=accept_gap or None,
    )
    logging.getLogger("consumer").setLevel(logging.INFO)
    keep_returning_memory()
    serve(settings)


@app.command()
@connection_flags()
def apply(
    file: Annotated[Path, Argument(readable=False, help="The campaigns, as TOML or JSON. - reads standard input.")],
    dry_run: DryRun = False,
    prune: Annotated[bool, Option("--prune", help="Stop serving campaigns that are not in the file.")] = False,
    *,
    connection: ConnectionFlags,
) -> None:
    """Declare or change campaigns. What was learned is kept, and so are pauses."""
    declared = CampaignsFile.read(file)
    with connection.open() as (cluster, settings):
        announce(cluster, settings, campaigns.apply(cluster, settings, declared, Clock(), prune, dry_run), dry_run)


@app.command()
@connection_flags()
def pause(
    campaign: OneCampaign = None, ad: Ad = None, everywhere: Everywhere = None, *, connection: ConnectionFlags
) -> None:
    """Take a campaign, one of its ads, or an ad of every campaign out of rotation."""
    _pause(connection, campaign, ad, everywhere, paused=True)


@app.command()
@connection_flags()
def resume(
    campaign: OneCampaign = None, ad: Ad = None, everywhere: Everywhere = None, *, connection: ConnectionFlags
) -> None:
    """Put a paused campaign or ad back."""
    _pause(connection, campaign, ad, everywhere, paused=False)


def _pause(
    connection: ConnectionFlags, campaign: str | None, ad: str | None, everywhere: str | None, paused: bool
) -> None:
    if (campaign is None) == (everywhere is None):
        raise BadParameter("give either a campaign, or --everywhere and an ad.")
    with connection.open() as (cluster, settings):
        if everywhere is not None:
            change = campaigns.pause_everywhere(cluster, settings, everywhere, paused, Clock())
        else:
            change = campaigns.pause(cluster, settings, str(campaign), ad, paused, Clock())
        announce(cluster, settings, change)


@app.command()
@connection_flags()
def reset(
    campaign: str,
    feature: Annotated[
        str | None, Option(metavar="NAME", help="Erase only this feature's values and segments, for good.")
    ] = None,
    *,
    connection: ConnectionFlags,
) -> None:
    """Erase all that a campaign has learned. `undo` brings its counts back."""
    with connection.open() as (cluster, settings):
        if feature is None:
            change = campaigns.reset(cluster, settings, campaign, Clock())
        else:
            change = campaigns.erase_feature(cluster, settings, campaign, feature, Clock())
        announce(cluster, settings, change)


@app.command()
@connection_flags()
def exclude(
    campaign: str,
    start: Annotated[str, Option("--from", metavar="TIME", help="As 2027-03-01T14:00, in the campaign's time zone.")],
    end: Annotated[
        str, Option("--to", metavar="TIME", help="The same, or `now`. A date alone is the end of that day.")
    ],
    dry_run: DryRun = False,
    *,
    connection: ConnectionFlags,
) -> None:
    """Take whole hours out of a campaign's weights and answers, as after bot traffic. They stay in its totals."""
    with connection.open() as (cluster, settings):
        announce(cluster, settings, exclude_hours(cluster, settings, campaign, start, end, Clock(), dry_run), dry_run)


@app.command()
@connection_flags()
def undo(campaign: str, dry_run: DryRun = False, *, connection: ConnectionFlags) -> None:
    """Take back a campaign's last reset, exclude, import, retirement or new definition. Later counts are kept."""
    with connection.open() as (cluster, settings):
        announce(cluster, settings, campaigns.undo(cluster, settings, campaign, Clock(), dry_run), dry_run)


@app.command()
@connection_flags()
def retire(names: Campaigns, connection: ConnectionFlags) -> None:
    """Stop serving these campaigns. What they learned is kept, and `undo` or `apply` brings one back."""
    with connection.open() as (cluster, settings):
        announce(cluster, settings, campaigns.retire(cluster, settings, names, Clock()))


@app.command()
@connection_flags()
def delete(names: Campaigns, connection: ConnectionFlags) -> None:
    """Erase retired or pruned campaigns for good."""
    with connection.open() as (cluster, settings):
        announce(cluster, settings, campaigns.delete(cluster, settings, names, Clock()))


@app.command()
@connection_flags()
def changes(
    campaign: Annotated[str | None, Argument(help="Default: all of them.")] = None,
    *,
    connection: ConnectionFlags,
    as_json: JsonFlag = False,
) -> None:
    """List what was changed, when and by whom."""
    with connection.open() as (cluster, settings):
        notes = campaigns.changes(cluster, settings, campaign)
    headers, rows = ["time", "campaign", "by", "change"], [[iso_time(n.time_ms), c, n.by, n.text] for c, n in notes]
    if as_json:
        print_json([dict(zip(headers, row, strict=True)) for row in rows])
    else:
        print_table(headers, rows, text_columns=4)


@app.command()
@connection_flags()
def status(
    campaign: Annotated[str | None, Argument(help="Default: a summary of all of them.")] = None,
    exact: Annotated[bool, Option("--exact", help="Replay the journal however large the state is.")] = False,
    everything: Annotated[bool, Option("--all", help="Show every campaign in full, however many there are.")] = False,
    by: Annotated[By | None, Option(help="Add each ad's share and rate over time. It needs a campaign.")] = None,
    *,
    connection: ConnectionFlags,
    as_json: JsonFlag = False,
) -> None:
    """Show the campaigns, which ad won, the ledger and how fresh it all is."""
    if by and campaign is None:
        raise BadParameter("--by needs a campaign. For all of them, use `adbandit report --all --csv FILE`.")
    brief = campaign is None and not (everything or as_json)
    with connection.open() as (cluster, settings):
        found = read_status(cluster, settings, Clock(), exact, campaign, brief)
    if as_json:
        whole = found.as_json()
        if by and found.case:
            whole["campaigns"][campaign] |= breakdown_as_json(found.case, by)
        print_json(whole)
    elif brief:
        print_summary(found)
    else:
        print_status(found, campaign is not None)
        if by and found.case:
            print_breakdown(found.case, by, found.campaigns[found.case.name].answers.finding.leader)


app.add_typer(report.app)
app.add_typer(backups.app)
app.add_typer(setup.app)
app.add_typer(web.app)


def main() -> None:
    # A poll or a snapshot makes many objects and no cycles, so frequent collection only costs time.
    gc.freeze()
    gc.set_threshold(50_000, 10, 10)
    run_app(app)
