"""`adbandit-sim compare`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from consumer.cli.flags import JsonFlag
from consumer.cli.terminal import note, print_json
from consumer.config.files import write_text
from policies.serving.registry import EARNERS
from producer_sim.cli.flags import ClickDelay, Seed, known_policy
from producer_sim.compare.both_answers import read_revenue, with_revenue
from producer_sim.compare.judging.runs import Plan
from producer_sim.compare.logs.export import check_target, write_export
from producer_sim.compare.logs.log import Asked
from producer_sim.compare.printout import print_answers, print_policies
from producer_sim.compare.reading.dataset import read_dataset
from producer_sim.compare.reading.roles import Given
from producer_sim.compare.reading.times.orders import DateOrder
from producer_sim.compare.report import page
from producer_sim.compare.result import can_be_played, compare, with_simulation


def column(purpose: str) -> Any:
    return Option(metavar="NAME", help=purpose, rich_help_panel="Columns (`none` leaves a role empty)")


def compare_files(
    files: Annotated[list[Path], Argument(help="Totals, a log or a matrix, as CSV, .csv.gz, .xlsx or .parquet.")],
    policies: Annotated[str, Option(metavar="P,Q", help="The two baselines are always added.")] = ",".join(EARNERS),
    runs: Annotated[int | None, Option(min=1, max=100_000, help="Default: 30, or fewer with over 40 ads.")] = None,
    batch: Annotated[
        int | None,
        Option(min=1, max=10**12, metavar="N", help="Default: a 200th of the file; 1,000 for rates."),
    ] = None,
    click_delay: ClickDelay = 0,
    ad_column: Annotated[list[str] | None, column("Names the ad. May be repeated.")] = None,
    click_column: Annotated[str | None, column("Holds counts, yes or no, a click's time, or events.")] = None,
    impressions_column: Annotated[str | None, column("Holds counts of impressions.")] = None,
    value_column: Annotated[
        str | None, column("Holds revenue. The verdict is then about revenue per impression.")
    ] = None,
    conversions_column: Annotated[str | None, column("With --value-column: holds counts of orders.")] = None,
    time_column: Annotated[str | None, column("Holds a date or a time.")] = None,
    date_order: Annotated[
        DateOrder | None, Option(case_sensitive=False, help="Of day, month and year in dates such as 01/02/26.")
    ] = None,
    visitor_column: Annotated[str | None, column("Identifies the person.")] = None,
    impression_id_column: Annotated[str | None, column("In a log: ties a click to its view.")] = None,
    order_id_column: Annotated[str | None, column("In a log: tells a repeated order from a new one.")] = None,
    currency_column: Annotated[str | None, column("With --value-column: names each row's currency.")] = None,
    probability_column: Annotated[
        str | None, column("Holds the probability with which each row's ad was drawn, as in a bandit's log.")
    ] = None,
    segment_column: Annotated[
        list[str] | None, column("Ads are compared within it, and each value gets a leader. May be repeated.")
    ] = None,
    test_column: Annotated[list[str] | None, column("Each value gets its own verdict. May be repeated.")] = None,
    test: Annotated[str | None, Option(metavar="NAME", help="Only this one of several tests.")] = None,
    sheet: Annotated[list[str] | None, Option(metavar="NAME", help="The sheet of a workbook. May be repeated.")] = None,
    control: Annotated[str | None, Option(metavar="AD", help="State each ad's lift against this one.")] = None,
    leave_out: Annotated[list[str] | None, Option(metavar="AD", help="Ignore this ad. May be repeated.")] = None,
    matrix: Annotated[bool, Option("--matrix", help="Each column is an ad, even if it looks like a log.")] = False,
    report: Annotated[Path | None, Option(metavar="OUT.html", help="Also write a page with charts.")] = None,
    export: Annotated[
        Path | None, Option(metavar="OUT.json", readable=False, help="Also write the counts for `adbandit import`.")
    ] = None,
    seed: Seed = 0,
    as_json: JsonFlag = False,
) -> None:
    """Say which ad won, and play the policies side by side. Needs no broker."""
    names = [known_policy(name.strip()) for name in policies.split(",")]
    if report and (not report.parent.is_dir() or report.resolve() in map(Path.resolve, files)):
        raise BadParameter("--report must be a new file in a folder that exists.")
    if export:
        check_target(export, files, report)
    if control in (leave_out or ()):
        raise BadParameter(f"{control!r} cannot be both the control and left out.")
    given = _given(
        ad=ad_column,
        clicks=click_column,
        impressions=impressions_column,
        value=value_column,
        conversions=conversions_column,
        time=time_column,
        visitor=visitor_column,
        impression_id=impression_id_column,
        order_id=order_id_column,
        currency=currency_column,
        probability=probability_column,
        segment=segment_column,
        test=test_column,
    )
    asked = Asked(leave_out or (), for_export=export is not None, date_order=date_order)
    read = partial(read_dataset, files, sheets=sheet, is_matrix=matrix, asked=asked)

    dataset = read(given)
    result = compare(dataset, test, control)
    revenue = read_revenue(dataset, given, read)
    if revenue:
        result = with_revenue(result, revenue, test, control)

    if not as_json:
        print_answers(result, ", ".join(map(str, files)))
    elif can_be_played(result, dataset):
        note(result.verdict)  # The JSON has to wait for the simulation.
    result = with_simulation(result, dataset, Plan(names, runs, seed, batch, click_delay))
    if as_json:
        print_json(result.as_json())
    else:
        print_policies(result)
    if report:
        write_text(report, page(result, ", ".join(file.name for file in files)))
        note(f"\nThe report is in {report}")
    if export:
        write_export(export, dataset, revenue, test, control)


def _given(**flags: str | list[str] | None) -> Given:
    return {role: [names] if isinstance(names, str) else names for role, names in flags.items() if names is not None}
