"""The command that writes a campaign's results to files. It imports the templates and charts only when it runs."""

from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option, Typer

from consumer.admin.status.subject import read_subject
from consumer.cli.flags import ConnectionFlags, connection_flags
from consumer.cli.terminal import note
from consumer.clock import Clock
from consumer.config.files import write_bytes

app = Typer()
DEFAULT_FILE = Path("adbandit-report.html")


@app.command()
@connection_flags()
def report(
    campaign: str,
    html: Annotated[
        Path | None,
        Option(
            metavar="FILE", readable=False, help=f"One self-contained page. Without --csv, default: {DEFAULT_FILE}."
        ),
    ] = None,
    csv: Annotated[Path | None, Option(metavar="FILE", readable=False, help="A row for each day and ad.")] = None,
    first: Annotated[str | None, Option("--from", metavar="DAY", help="The first day, as 2026-06-01.")] = None,
    last: Annotated[str | None, Option("--to", metavar="DAY", help="The last day, which is included.")] = None,
    *,
    connection: ConnectionFlags,
) -> None:
    """Write a campaign's results as a page, or as CSV. A FILE of - is standard output."""
    from consumer.pages import sheets
    from consumer.pages.campaign import CampaignView
    from consumer.pages.span import Span

    if html and html == csv:
        raise BadParameter("--html and --csv need different files.")
    span = Span.parse(first, last)
    with connection.open() as (cluster, settings):
        subject = read_subject(cluster, settings, campaign, Clock())
    if html or not csv:
        _write(html or DEFAULT_FILE, CampaignView(subject, span).html(Clock().now_ms()).encode())
    if csv:
        _write(csv, sheets.by_day(subject.case, span))
        undated = sum(counts.impressions for counts in subject.case.undated().values())
        if span.limited and undated:
            note(f"{undated:,} of the campaign's impressions cannot be given a day. No range includes them.")
    if not subject.complete_until_ms:
        note("No worker has read to the end of the input yet, so these counts are not complete.")


def _write(file: Path, content: bytes) -> None:
    if file == Path("-"):
        print(content.decode("utf-8-sig"), end="")
    else:
        write_bytes(file, content)
        note(f"Wrote {file}.")
