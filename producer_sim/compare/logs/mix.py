"""A campaign compares ads only within hours. Where a file needed more than that, its plain counts would mislead."""

import numpy as np
import pandas as pd

from policies.counts.evidence import TINY, Floats, Timeline
from policies.counts.left_out.sifted import within
from policies.counts.orders import MICROS
from policies.counts.zone import HOUR_MS
from policies.inference.fit import fit
from policies.inference.observations import Observations
from producer_sim.compare.judging.counts import QUALITY_PRIOR, FileCounts

MOST_CELLS = 2_000_000  # Of hours and ads. Beyond that, hours are joined, as they are in a campaign.
TOLERATED_GAP = 1.0  # In standard errors.


def hours_mislead(counts: FileCounts, rows: pd.DataFrame) -> bool:
    """Whether comparing within hours gives some ad another standing than the file's verdict does."""
    if counts.adjusted() is None:
        return False
    rows = rows[~within(counts.split.void, rows["ms"].to_numpy())]
    ads, hours = len(counts.ads), pd.factorize(rows["ms"] // HOUR_MS, sort=True)[0]
    hours //= -(-(int(hours.max()) + 1) * ads // MOST_CELLS)
    wins = rows["micros"].clip(lower=0) / MICROS / counts.revenue.unit if counts.revenue else rows["clicks"]
    cells, size = hours * ads + rows["place"].to_numpy(), (int(hours.max()) + 1) * ads
    shown, won = (np.bincount(cells, each, size).reshape(-1, ads).astype(float) for each in (rows["shown"], wins))
    if not won.any() or not counts.timeline.clicks.any():
        return False
    observed = Observations.of(counts.timeline)
    by_hour = fit(Observations.of(Timeline(np.maximum(shown, won), won)), QUALITY_PRIOR)
    gaps = np.log(by_hour.quality / fit(observed, QUALITY_PRIOR).quality)
    precisions = (observed.clicks.sum(axis=0) + TINY) / observed.dispersion
    gaps -= np.average(gaps, weights=precisions)
    return bool((np.abs(gaps) * np.sqrt(precisions) > TOLERATED_GAP).any())


def adjusted_rows(counts: FileCounts, rows: pd.DataFrame) -> pd.DataFrame:
    """An undated row for each ad: a plain sample that has its adjusted rate, and is only as precise as that."""
    pooled = counts.pooled()
    adjusted = counts.adjusted() or pooled
    factors = np.where(pooled.rate > 0, adjusted.rate / np.where(pooled.rate > 0, pooled.rate, 1), 1)
    widths = (pooled.high - pooled.low) / np.maximum(adjusted.high - adjusted.low, TINY)
    kept: Floats = np.minimum(widths**2 * factors, 1) / Observations.of(counts.as_shown).dispersion
    scales = {"shown": kept, "clicks": kept if counts.revenue else kept * factors}
    if "micros" in rows:
        scales |= {"orders": kept * factors, "micros": kept * factors}
    totals = rows.groupby("place")[list(scales)].sum()
    scaled = totals * pd.DataFrame(scales).loc[totals.index]
    return scaled.round().astype(np.int64).reset_index().assign(ms=0, visitor=0)
