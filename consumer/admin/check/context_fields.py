"""The part of `check` that looks at whether impressions give the features that their campaigns list."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from consumer.config.campaigns_file import CampaignSpec
from consumer.config.event_format import EventFormat
from consumer.config.paths import choices
from consumer.journal.hashing import ad_target
from consumer.journal.rows import FEATURE_FIELDS, Kind, Rows
from policies.counts.parts.segments import MAX_VALUES

LEAST_FOR_AN_ID = 100  # Impressions.


def findings(
    rows: Rows, features: Sequence[str], declared: Mapping[str, CampaignSpec], format: EventFormat
) -> Iterator[tuple[bool | None, str]]:
    """The rows were read with these features. Each finding is good, a failure, or with None a note."""
    rows = rows[rows["kind"] == Kind.IMPRESSION]
    for field, feature in zip(FEATURE_FIELDS, features, strict=False):
        ads = [ad_target(name, ad) for name, spec in declared.items() if feature in spec.context for ad in spec.ads]
        if not len(own := rows[np.isin(rows["target"], np.array(ads, np.uint64))]):
            continue
        values = own[field][own[field] != 0] if field in (own.dtype.names or ()) else own["key"][:0]
        counts = np.sort(np.unique(values, return_counts=True)[1])[::-1]
        path, key = format.feature_path(feature)
        where = " or ".join(f"{choice}.{key}" if key else choice for choice in choices(path))
        has = f"{len(values):,} of {len(own):,} impressions"
        if not len(values):
            yield False, f"None of {len(own):,} impressions has the feature {feature!r}, which is read from {where}."
        elif counts[:MAX_VALUES].sum() < len(values) / 2 or len(counts) > 0.9 * len(values) >= LEAST_FOR_AN_ID:
            advice = f"Only {MAX_VALUES} are told apart. If it is an id, take it out of `context`."
            yield None, f"The feature {feature!r} has {len(counts):,} values in {has}. {advice}"
        else:
            yield (
                len(values) >= 0.9 * len(own) or None,
                f"The feature {feature!r} is in {has}, with {len(counts):,} values.",
            )
