"""Records with all their fields, for the parts of `check` that look beyond what is mapped."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from consumer.config.paths import FieldPath
from consumer.decoding.fields import Rules, column

MOST_DEPTH = 4
# It is searched for in a path in lower case, with an underscore between its steps.
NAMES_A_PERSON = re.compile(
    r"(user|visitor|customer|member|account|client|device|browser|cookie|anonymous|anon|session|person|viewer)"
    r"_?(pseudo)?_?(id|key|uuid|guid|hash)$|(^|_)(user|visitor|cookie|uid|vid|ifa|idfa|gaid|maid|aaid|buyeruid)$"
)
LEAST_PEOPLE = 20  # A field with fewer values is more likely an advertiser's account than a person.


class WholeRecords(dict[str, Sequence[Any]]):
    """As the columns that the decoder reads, so that a path means the same here."""

    def __init__(self, records: Sequence[Mapping[str, Any]]) -> None:
        self.records = records

    def __missing__(self, key: str) -> Sequence[Any]:
        self[key] = [record.get(key) for record in self.records]
        return self[key]

    def at(self, path: FieldPath) -> Sequence[Any]:
        return column(self, path)

    def paths(self) -> list[str]:
        return sorted({path for record in self.records for path in _paths(record, "", MOST_DEPTH)})

    def matching(self, rules: Rules) -> list[Mapping[str, Any]]:
        matches = rules.match_all(self, np.ones(len(self.records), np.bool_))
        return [self.records[place] for place in np.flatnonzero(matches).tolist()]


def as_words(path: str) -> str:
    return re.sub(r"[^a-z]+", "_", path.lower())


def _paths(record: Mapping[str, Any], prefix: str, depth: int) -> Iterator[str]:
    for key, value in record.items():
        if isinstance(value, Mapping) and depth:
            yield from _paths(value, f"{prefix}{key}.", depth - 1)
        elif value is not None:
            yield f"{prefix}{key}"
