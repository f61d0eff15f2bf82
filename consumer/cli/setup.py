"""The commands for fitting adbandit to a cluster."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option, Typer

from consumer.admin.check import acls, recent_records
from consumer.admin.check.run import check as run_check
from consumer.cli.flags import ConnectionFlags, JsonFlag, connection_flags
from consumer.cli.terminal import print_json, print_table, say
from consumer.config.campaigns_file import CampaignsFile

app = Typer()


@app.command()
@connection_flags(without=["client"])
def topics(
    principal: Annotated[str, Option(help="Who the workers log in as.")] = "User:adbandit",
    ad_server_principal: Annotated[str, Option(help="Who the ad servers log in as.")] = "User:ad-server",
    serve_principal: Annotated[str, Option(help="Who `serve` logs in as.")] = "User:adbandit-serve",
    ui_principal: Annotated[str, Option(help="Who `ui` logs in as.")] = "User:adbandit-ui",
    brokers: Annotated[int, Option(min=1, help="The cluster's size, for the number of replicas.")] = 3,
    *,
    connection: ConnectionFlags,
    as_json: JsonFlag = False,
) -> None:
    """Print the topics, settings and ACLs to ask for. Does not connect."""
    settings = connection.settings()
    wanted = acls.request(settings, brokers)
    if as_json:
        print_json(wanted)
    else:
        principals = acls.Principals(principal, ad_server_principal, serve_principal, ui_principal)
        print(acls.as_script(wanted, settings, principals))


@app.command()
@connection_flags()
def check(
    campaigns: Annotated[
        Path | None, Option(readable=False, help="Take this file's campaigns as declared too.")
    ] = None,
    sample: Annotated[int, Option(min=1, max=10_000_000, metavar="N", help="Records per topic.")] = 100_000,
    *,
    connection: ConnectionFlags,
    as_json: JsonFlag = False,
) -> None:
    """Test the connection, the topics and recent events. Changes nothing, and exits 1 on a failure."""
    file = CampaignsFile.read(campaigns) if campaigns else None
    with connection.open() as (cluster, settings):
        findings = run_check(cluster, settings, sample, file)
    if as_json:
        print_json({"passed": findings.passed, "findings": findings.lines, **findings.facts})
    else:
        for level, text in findings.lines:
            say(f"{level:6}" + text.replace("\n", "\n        "))
    raise Exit(int(not findings.passed))


@app.command()
@connection_flags()
def dead_letters(
    last: Annotated[int, Option(min=1, max=10_000_000, metavar="N", help="How many letters to read.")] = 10_000,
    *,
    connection: ConnectionFlags,
    as_json: JsonFlag = False,
) -> None:
    """List why recent records were invalid."""
    with connection.open() as (cluster, settings):
        reasons = recent_records.dead_letters(cluster, settings, last)
    if as_json:
        print_json({"reasons": reasons})
    elif not reasons:
        say("There are no dead letters.")
    else:
        print_table(
            ["reason", "last seen", "count"],
            (
                [r["reason"], f"{r['topic']}[{r['partition']}] offset {r['offset']}\n{r['time']}", f"{r['count']:,}"]
                for r in reasons
            ),
            text_columns=2,
        )
