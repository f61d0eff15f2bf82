"""The commands that move an app's whole state."""

from pathlib import Path
from typing import Annotated

from pydantic_core import to_json
from typer import Argument, Option, Typer

from consumer.admin.backup.export import Export, export
from consumer.admin.backup.import_ import Options, import_
from consumer.admin.reshard import reshard
from consumer.cli.announce import DryRun, announce
from consumer.cli.flags import ConnectionFlags, connection_flags
from consumer.cli.terminal import note, say
from consumer.clock import Clock
from consumer.config.files import STDIN, explained, open_text, readable, write_bytes
from consumer.config.settings import Settings

app = Typer()


@app.command("export")
@connection_flags()
def export_command(
    file: Annotated[
        Path, Argument(readable=False, help="Default: -, which is standard output.", show_default=False)
    ] = STDIN,
    from_snapshots: Annotated[
        bool, Option("--from-snapshots", help="For when the journal is lost or damaged.")
    ] = False,
    with_ids: Annotated[
        bool, Option("--with-ids/--without-ids", help="Without the ids it is smaller, but clicks in flight are lost.")
    ] = True,
    *,
    connection: ConnectionFlags,
) -> None:
    """Write campaigns, counts and input offsets as JSON."""
    with connection.open() as (cluster, settings):
        result = export(cluster, settings, Clock(), from_snapshots, with_ids)
    if file == STDIN:
        print(result.model_dump_json())
    else:
        write_bytes(file, to_json(result))
        note(f"Exported {len(result.campaigns):,} campaigns to {file}.")
    if result.clicks_left_waiting:
        note(f"{result.clicks_left_waiting:,} clicks are still waiting for their impressions, and are not exported.")


@app.command("import")
@connection_flags()
def import_command(
    file: Annotated[Path, Argument(readable=False, help="What `adbandit export` wrote. - reads standard input.")],
    overwrite: Annotated[bool, Option("--overwrite", help="Replace campaigns that exist. Pauses stay.")] = False,
    campaign: Annotated[list[str] | None, Option(metavar="NAME", help="Only this one. May be repeated.")] = None,
    dry_run: DryRun = False,
    resume_from: Annotated[
        str | None,
        Option(metavar="earliest|latest|TIME", help="For input topics other than those that the export was read from."),
    ] = None,
    *,
    connection: ConnectionFlags,
) -> None:
    """Bring in campaigns and counts from an export."""
    with explained("--resume-from"):
        start = None if resume_from is None else Settings.model_validate({"start_from": resume_from}).start_from
    with explained(str(file)), readable(file), open_text(file) as stream:
        contents = Export.model_validate_json(stream.read())  # No limit on its size, since `export` has none.
    with connection.open() as (cluster, settings):
        change = import_(cluster, settings, contents, Options(overwrite, campaign or (), dry_run, start), Clock())
        announce(cluster, settings, change, dry_run)
    if not dry_run:
        say(f"Imported {len(set(campaign or contents.campaigns)):,} campaigns.")


@app.command("reshard")
@connection_flags()
def reshard_command(
    shards: Annotated[int, Argument(min=1, max=1024, metavar="N", help="The new number of shards.")],
    connection: ConnectionFlags,
) -> None:
    """Change the shard count, with the workers stopped. If it is interrupted, run it again."""
    with connection.open() as (cluster, settings):
        for line in reshard(cluster, settings, shards, Clock()):
            say(line)
    if settings.shards not in (None, shards):
        note(f"Your settings have shards = {settings.shards}. Change or remove that.")
