"""The part of `check` that looks at whether conversions will count as their sender means them to."""

from collections.abc import Iterator, Mapping

import numpy as np

from consumer.config.campaigns_file import CampaignSpec
from consumer.journal.hashing import currency_letters
from consumer.journal.rows import Kind, Rows
from policies.rewards import REWARDS


def advice(rows: Rows, declared: Mapping[str, CampaignSpec]) -> Iterator[str]:
    if not len(conversions := rows[rows["kind"] >= Kind.CONVERSION]):
        return
    total, shown = f"{len(conversions):,} conversions", rows[rows["kind"] == Kind.IMPRESSION]
    clicks = rows["key"][np.isin(rows["kind"], [Kind.CLICK, Kind.NAMELESS_CLICK])]
    if "alias" in (rows.dtype.names or ()):
        clicked = shown[np.isin(shown["key"], clicks) | np.isin(shown["alias"], clicks)]
        clicks = np.concatenate([clicks, clicked["key"], clicked["alias"]])
    yield (
        f"{np.isin(conversions['key'], clicks).sum():,} of {total} follow a click in the sample. The others are older, "
        "had no click, or carry another id."
    )
    if without_id := np.count_nonzero(conversions["order"] == 0):
        yield f"{without_id:,} of {total} have no conversion_id, so only one of them counts for each impression."
    if not conversions["micros"].any() and any(REWARDS[spec.reward].is_money for spec in declared.values()):
        yield f"None of {total} has a value, so there is no revenue to learn from. Map `value` under [conversions]."
    if len(currencies := np.unique(conversions["currency"][conversions["currency"] > 0])) > 1:
        names = ", ".join(str(currency_letters(code)) for code in currencies.tolist())
        yield f"The conversions are in {names}. A campaign counts only those in its own `currency`."
