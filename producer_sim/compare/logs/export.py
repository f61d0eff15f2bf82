"""`--export`: a campaign for each test, with its counts, in the form that `adbandit import` reads."""

import math
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from pydantic import TypeAdapter, ValidationError

from adbandit._errors import AdbanditError
from consumer.admin.backup.export import Export
from consumer.cli.terminal import note
from consumer.clock import Clock
from consumer.config.campaigns_file import MAX_NAME_LENGTH, CampaignSpec, Name
from consumer.config.files import STDIN, explained, some_of, write_text
from consumer.journal.exported_campaign import ExportedCampaign
from policies.counts.evidence import TICK_MS, Floats
from policies.counts.orders import MICROS
from policies.counts.zone import DAY_MS
from producer_sim.compare.both_answers import RevenueReading
from producer_sim.compare.judging.counts import FileCounts
from producer_sim.compare.logs.dates import UNDATED
from producer_sim.compare.logs.history import history_of, set_variances, without_recent_log
from producer_sim.compare.logs.mix import adjusted_rows, hours_mislead
from producer_sim.compare.reading.dataset import Dataset

NAME: TypeAdapter[str] = TypeAdapter(Name)
MOST_ORDERS = 100_000_000
UNEVEN_ORDERS = 10  # An order's mean square over its squared mean, where the file hides it: a log-normal sigma of 1.5.
VIEW_WINDOW_SECONDS = 86_400
NO_COUNTS = "--export needs counts, and a matrix of rates has none."
WRONG_SPLIT = "its split is wrong, so its counts would mislead a campaign. Mend the log, or cut it before the fault."
LEAD_MOVED = "its lead changed hands, which a campaign can only follow by date. Give the file a column of dates."
ADJUSTED = (
    "{}: the ads had different audiences, which a campaign could not allow for. It starts from smaller, undated counts "
    "that have the adjusted rates."
)
BY_SEGMENT = (
    "{}: the best ad depends on {}, but the counts are for the whole audience. "
    "List that under the campaign's `context`, and it learns the difference from new events."
)
FOR_CLICKS = "The counts include the revenue in {0!r}. To optimise that in place of clicks, add --value-column {0!r}."
NO_SALES = "The counts leave out {!r}, which could not be read as revenue: {}"
NO_DATES = (
    "{}: the times in {!r} are not full dates, so the counts are undated. "
    "To keep their dates, save them with the year, as 2026-03-01."
)
MOVED_BACK = "{}: the file has times in the future, so all of them were moved back by {:,} days."


class Exported(NamedTuple):
    file: Export
    notes: list[str]


def check_target(path: Path, inputs: Sequence[Path], report: Path | None) -> None:
    """Before any work is done."""
    if path == STDIN or path.is_dir() or not path.parent.is_dir():
        raise AdbanditError("--export needs the name of a file, in a folder that exists.")
    if any(path.exists() and each.exists() and path.samefile(each) for each in inputs):
        raise AdbanditError(f"--export would overwrite {path}, which is being read. Give another name.")
    if report and report.resolve() == path.resolve():
        raise AdbanditError("--export and --report need different files.")


def write_export(
    path: Path, dataset: Dataset, revenue: RevenueReading | None, only: str | None, control: str | None
) -> None:
    sales, notes_on_sales = _with_sales(dataset, revenue)
    file, notes = export_of(dataset, sales, path.stem, only, control, Clock().now_ms())
    write_text(path, file.model_dump_json())
    names = some_of(list(map(repr, file.campaigns)), 5)
    note(f"\nExported {names}. To go on from these counts, run: adbandit import {shlex.quote(str(path))}")
    for line in (*notes, *notes_on_sales):
        note(line)


def _with_sales(dataset: Dataset, revenue: RevenueReading | None) -> tuple[Dataset, list[str]]:
    """A file that is judged by its clicks may hold revenue too."""
    if revenue is None:
        return dataset, []
    if revenue.dataset is None:
        return dataset, [NO_SALES.format(revenue.column, revenue.problem)]
    if _totals(revenue.dataset) != _totals(dataset):
        return dataset, [NO_SALES.format(revenue.column, "with it, the file has other counts.")]
    return revenue.dataset, [FOR_CLICKS.format(revenue.column)]


def _totals(dataset: Dataset) -> dict[str, object]:
    return {name: (test.ads, test.impressions.sum(), test.clicks.sum()) for name, test in dataset.tests.items()}


def export_of(
    dataset: Dataset, sales: Dataset, default_name: str, only: str | None, control: str | None, now_ms: int
) -> Exported:
    """`only` picks one of several tests. A file that names no test gets the default name.

    `sales` is the same file with its revenue, if it has any. `dataset` has it too if that is what was judged.
    """
    tests = {name: counts for name, counts in dataset.tests.items() if only in (None, name)}
    if not tests:
        raise AdbanditError(NO_COUNTS)
    campaigns, notes = {}, list[str]()
    for test, counts in tests.items():
        name = test if dataset.columns.get("test") else default_name
        for each in (name, *counts.ads):
            _require_name(each)
        with explained(f"{name!r} cannot be exported"):
            definition = _definition(counts, control, _currency(sales))
            campaigns[name] = _campaign(name, definition, counts, sales.tests[test], now_ms, notes)
        if "time" in dataset.columns and counts.rows is not None and "ms" not in counts.rows:
            notes.append(NO_DATES.format(name, dataset.columns["time"][0]))
    return Exported(Export(campaigns=campaigns), notes)


def _require_name(name: str) -> None:
    try:
        NAME.validate_python(name)
    except ValidationError:
        rule = f"The name of a campaign or an ad needs 1 to {MAX_NAME_LENGTH} characters, and no control characters."
        raise AdbanditError(f"{name[:60]!r} ({len(name):,} characters) cannot be exported. {rule}") from None


def _definition(counts: FileCounts, control: str | None, currency: str | None) -> CampaignSpec:
    settings: dict[str, object] = {"ads": counts.ads, "currency": currency}
    if control in counts.ads:
        settings["control"] = control
    if counts.revenue:
        settings["reward"] = "revenue"
        if not counts.clicks.any():
            settings["view_window_seconds"] = VIEW_WINDOW_SECONDS
    return CampaignSpec.model_validate(settings)


def _currency(dataset: Dataset) -> str | None:
    """From the cells, or from a header such as `Revenue (USD)`. A sign such as $ stands for several."""
    in_header = re.findall(r"[(\[]([A-Z]{3})[)\]]", " ".join(dataset.columns.get("value", [])))
    return next((code for code in (*dataset.currencies, *in_header) if re.fullmatch("[A-Z]{3}", code)), None)


def _campaign(
    name: str, definition: CampaignSpec, counts: FileCounts, with_sales: FileCounts, now_ms: int, notes: list[str]
) -> ExportedCampaign:
    finding, rows = counts.overall, _rows(with_sales)
    if finding.wrong_split_now:
        raise AdbanditError(f"{name!r} cannot be exported: {WRONG_SPLIT}")
    if "orders" in rows and rows["orders"].sum() > MOST_ORDERS:
        raise AdbanditError(f"{name!r} cannot be exported: it is over the limit of {MOST_ORDERS:,} orders.")
    if features := counts.finding.depends_on:
        notes.append(BY_SEGMENT.format(name, some_of(features)))
    void = list(counts.split.void)
    is_adjusted = hours_mislead(counts, rows)
    if is_adjusted:
        rows, void = adjusted_rows(counts, rows), []
        notes.append(ADJUSTED.format(name))
    if (finding.also_leads or finding.favoured_now) and (rows["ms"] == UNDATED).all():
        raise AdbanditError(f"{name!r} cannot be exported: {LEAD_MOVED}")
    # Counts from the future would stay the newest, and the campaign would take its own for old ones.
    days = math.ceil((int(rows["ms"].max()) - now_ms) / DAY_MS)
    if days > 0:
        rows["ms"] -= days * DAY_MS * (rows["ms"] != UNDATED)
        void = [(start_ms - days * DAY_MS, end_ms - days * DAY_MS) for start_ms, end_ms in void]
        notes.append(MOVED_BACK.format(name, days))

    history = history_of(rows, len(counts.ads), void, has_clicks=bool(counts.clicks.any()))
    hides_orders = is_adjusted or (rows["shown"].max() > 1 and counts.by_visitor is None)
    if with_sales.revenue and "micros" in rows and hides_orders:
        set_variances(history, _variances(with_sales, rows))
    exported = ExportedCampaign.of(definition, counts.ads, without_recent_log(history))
    return exported.model_copy(update={"excluded": void})


def _rows(counts: FileCounts) -> pd.DataFrame:
    """With each ad's `place`, and whole orders. An ad that was never shown can have no clicks or orders."""
    if counts.rows is None or not counts.impressions.any():
        return _undated_rows(counts)
    rows = counts.rows.assign(place=pd.Categorical(counts.rows["ad"], counts.ads).codes.astype(np.int64))
    rows = rows[counts.impressions.sum(axis=0)[rows["place"]] > 0]
    rows = rows.astype({"shown": np.int64, "clicks": np.int64})
    rows["ms"] = rows["ms"] // TICK_MS * TICK_MS if "ms" in rows else UNDATED
    if "orders" in rows:  # Rounding the running sum keeps each ad's total.
        running = rows["orders"].astype(float).groupby(rows["place"]).cumsum().round()
        rows["orders"] = (running - running.groupby(rows["place"]).shift(fill_value=0)).astype(np.int64)
    elif "micros" in rows:
        rows["orders"] = 0
    return rows


def _undated_rows(counts: FileCounts) -> pd.DataFrame:
    """For a matrix, or a test that was never shown."""
    by_visitor = counts.by_visitor
    if by_visitor is None:
        by_visitor = np.array([counts.impressions.sum(axis=0), counts.clicks.sum(axis=0)])[:, :, None]
    places, visitors = np.indices(by_visitor.shape[1:]).reshape(2, -1)
    shown, clicks = by_visitor.reshape(2, -1)
    return pd.DataFrame({"place": places, "visitor": visitors, "ms": UNDATED, "shown": shown, "clicks": clicks})


def _variances(counts: FileCounts, rows: pd.DataFrame) -> Floats:
    """Of each ad's revenue."""
    assert counts.revenue
    micros, orders = (np.bincount(rows["place"], rows[name], len(counts.ads)) for name in ("micros", "orders"))
    revenue = np.abs(micros) / MICROS
    measured = revenue * counts.revenue.unit * counts.revenue.inflation
    assumed = revenue**2 * np.minimum(UNEVEN_ORDERS / np.maximum(orders, 1), 1)
    return np.where(counts.revenue.measured, measured, np.maximum(measured, assumed))
