"""The command that writes campaigns' results to files. It imports the templates and charts only when it runs."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option, Typer

from consumer.admin.status.every_case import EveryCase
from consumer.admin.status.subject import read_subject
from consumer.cli.flags import ConnectionFlags, connection_flags
from consumer.cli.terminal import note
from consumer.clock import Clock
from consumer.config.files import write_bytes
from consumer.pages.span import Span
from consumer.results.sections.breakdown import By, undated_impressions

app = Typer()
DEFAULT_FILE = Path("adbandit-report.html")
NOT_COMPLETE = "No worker has read to the end of the input yet, so these counts are not complete."


@app.command()
@connection_flags()
def report(
    campaign: Annotated[str | None, Argument(help="Leave it out with --all.")] = None,
    html: Annotated[
        Path | None,
        Option(
            metavar="FILE", readable=False, help=f"One self-contained page. Without --csv, default: {DEFAULT_FILE}."
        ),
    ] = None,
    csv: Annotated[
        Path | None, Option(metavar="FILE", readable=False, help="A row for each day or hour, and ad.")
    ] = None,
    first: Annotated[str | None, Option("--from", metavar="DAY", help="The first day, as 2026-06-01.")] = None,
    last: Annotated[str | None, Option("--to", metavar="DAY", help="The last day, which is included.")] = None,
    by: Annotated[
        By | None, Option(help="Of the rows and the charts. Default: rows by day, and charts that suit the range.")
    ] = None,
    everything: Annotated[
        bool, Option("--all", help="The rows of every campaign that is served. Needs --csv.")
    ] = False,
    *,
    connection: ConnectionFlags,
) -> None:
    """Write a campaign's results as a page, or as CSV. A FILE of - is standard output."""
    if everything == (campaign is not None):
        raise BadParameter("give either a campaign, or --all and --csv FILE.")
    if everything and html:
        raise BadParameter("--html is for one campaign. With --all, give only --csv FILE.")
    if html and html == csv:
        raise BadParameter("--html and --csv need different files.")
    span = Span.parse(first, last)
    if campaign is not None:
        _report_one(connection, campaign, span, by, html, csv)
    elif csv:
        _report_all(connection, span, by or By.DAY, csv)
    else:
        raise BadParameter("--all needs --csv FILE. A FILE of - is standard output.")


def _report_one(
    connection: ConnectionFlags, campaign: str, span: Span, by: By | None, html: Path | None, csv: Path | None
) -> None:
    from consumer.pages import sheets
    from consumer.pages.campaign import CampaignView

    with connection.open() as (cluster, settings):
        subject = read_subject(cluster, settings, campaign, Clock())
    if html or not csv:
        _write(html or DEFAULT_FILE, CampaignView(subject, span, by).html(Clock().now_ms()).encode())
    if csv:
        _write(csv, sheets.over_time(subject.case, span, by or By.DAY))
        _note_undated(span, undated_impressions(subject.case), "the campaign's")
    if not subject.complete_until_ms:
        note(NOT_COMPLETE)


def _report_all(connection: ConnectionFlags, span: Span, by: By, csv: Path) -> None:
    """Nothing is written until every shard has been read."""
    from consumer.pages import sheets

    with connection.open() as (cluster, settings):
        cases = EveryCase(cluster, settings)
        sheet = sheets.all_over_time(cases, span, by)
    _write(csv, sheet)
    _note_undated(span, cases.undated_impressions, "the campaigns'")
    if not cases.is_complete:
        note(NOT_COMPLETE)


def _note_undated(span: Span, impressions: int, whose: str) -> None:
    if span.limited and impressions:
        note(f"{impressions:,} of {whose} impressions cannot be given a day. No range includes them.")


def _write(file: Path, content: bytes) -> None:
    if file == Path("-"):
        print(content.decode("utf-8-sig"), end="")
    else:
        write_bytes(file, content)
        note(f"Wrote {file}.")
