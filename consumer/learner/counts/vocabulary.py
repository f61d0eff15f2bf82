"""Gives the values of each campaign's features their codes.

A value gets a code when it is first seen, while there is one to give. After that, others are pooled. A sample of the
impressions then votes, in rounds, and a pooled value that is clearly commoner than one with a code takes that code.

Values are told apart by their hashes. The text of one is attached when the journal first has it.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import repeat
from typing import NamedTuple

import numpy as np

from consumer.config.limits import NEVER
from consumer.journal.feature import VACANT, Feature
from consumer.journal.hashing import value_hash
from consumer.journal.rows import Rows, Value, ValueNames, feature_fields
from consumer.journal.stored import Stored
from consumer.learner.campaigns.catalog import Catalog
from consumer.learner.tables.columns import Flags, Indices, Keys, Values
from consumer.learner.tables.lookup import Lookup
from consumer.learner.tables.renumbering import Renumbering
from consumer.learner.tables.state_part import Saved, StatePart
from policies.counts.parts.part import Codes
from policies.counts.parts.segments import MAX_FEATURES, MAX_VALUES, PAGE_SLOT, PLACES, Names

ONE_IN = 8  # Impressions are sampled.
ROUND_VOTES, WINNING_VOTES = 2048, 8
SPREAD = 0x9E3779B97F4A7C15  # Makes one number of a campaign's and a value's hash.


class FeatureIndex(NamedTuple):
    """By campaign number, with one more entry for all higher ones."""

    has_features: Flags
    is_full: Flags
    since: Values  # And by place.
    moved_codes: Lookup


class Challenge(NamedTuple):
    """A pooled value that has had enough votes to ask for a code."""

    campaign: int
    place: int
    value: Value
    votes: int


class VocabularyFacts(Stored):
    features: dict[int, list[Feature]] = {}


class Vocabulary(StatePart):
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self.features: dict[int, list[Feature]] = {}  # By campaign number, and then by place.
        self._known: dict[int, int] = {}  # A place and a code, for each campaign's values.
        self._without_text: dict[int, set[int]] = defaultdict(set)  # By hash, the campaigns that lack its text.

    def renumber(self, renumbering: Renumbering) -> None:
        kept = renumbering.of_keys(self.features)
        self.features, self._known, self._without_text = {}, {}, defaultdict(set)
        self.__dict__.pop("_index", None)
        for number, features in kept.items():
            self.set(number, features)

    def save(self) -> Saved:
        return Saved(VocabularyFacts.model_construct(features=self.features))

    def load(self, saved: Saved) -> None:
        for number, features in saved.facts.features.items():
            self.set(number, features)

    def names(self, number: int, listed: Sequence[str]) -> Names:
        """Of the features that the campaign lists, by place."""
        places = {feature.name: (place, feature) for place, feature in enumerate(self.features.get(number, []))}
        return {places[name][0]: (name, places[name][1].texts) for name in listed}

    def fit(self, number: int, listed: Sequence[str], next_id: int) -> list[int]:
        """A feature that is no longer listed keeps its place until another needs it. Returns the places so taken."""
        features, taken = list(self.features.get(number, [])), []
        for name in [name for name in listed if all(name != feature.name for feature in features)]:
            vacant = [place for place, feature in enumerate(features) if feature.name == VACANT]
            if vacant:
                features[vacant[0]] = Feature(name=name, since=next_id)
            elif len(features) < MAX_FEATURES:
                features.append(Feature(name=name, since=next_id))
            else:
                taken.append(next(place for place, feature in enumerate(features) if feature.name not in listed))
                features[taken[-1]] = Feature(name=name, since=next_id)
        if features != self.features.get(number, []):
            self.set(number, features)
        return taken

    def erase(self, number: int, names: Collection[str]) -> list[int]:
        """Forgets these features and their values. Returns the places that they had."""
        features = list(self.features.get(number, []))
        places = [place for place, feature in enumerate(features) if feature.name in names]
        for place in places:
            features[place] = Feature(name=VACANT, since=NEVER)
        if places:
            self.set(number, features)
        return places

    def attach_texts(self, names: ValueNames) -> list[int]:
        """Returns the campaigns that have gained one."""
        gained = []
        for hashed in self._without_text.keys() & names.keys():
            _, text = names[hashed]
            if isinstance(text, str):
                for number in [number for number in self._without_text[hashed] if not self._has_ended(number)]:
                    self._has_text(number, hashed)
                    place, code = divmod(self._known[_key(number, hashed)], 256)
                    self.features[number][place].values[code - 1] = text
                    gained.append(number)
        return gained

    def forget_votes(self, number: int) -> None:
        for feature in self.features.get(number, []):
            feature.votes, feature.sampled, feature.sampled_without_code = {}, 0, 0

    def set(self, number: int, features: list[Feature]) -> None:
        for feature in self.features.pop(number, []):
            for hashed in feature.hashes:
                self._drop_value(number, hashed)
        if features:
            self.features[number] = features
            self._enter(number)
        self.__dict__.pop("_index", None)

    def adopt(self, number: int, exported: Sequence[Feature], next_id: int) -> dict[int, tuple[int, list[int]]]:
        """Makes room for an export's values. Returns its features' places here, each with the codes of its values."""
        own = self.features.get(number, [])
        if not any(feature.values for feature in own):  # The codes stay, as the ids that come with the export need.
            self.set(
                number,
                [feature.model_copy(update={"since": next_id, "code_since": {}}, deep=True) for feature in exported],
            )
            return {place: (place, list(range(1, len(f.values) + 1))) for place, f in enumerate(exported)}
        places, moves = {feature.name: place for place, feature in enumerate(own)}, {}
        for old, feature in enumerate(exported):
            if (place := places.get(feature.name)) is not None:
                named = dict(zip(feature.hashes, ((feature.name, value) for value in feature.values), strict=True))
                for hashed, (_, value) in named.items():
                    if _key(number, hashed) not in self._known:
                        self._admit(number, place, value)
                self.attach_texts(named)
                moves[old] = place, [self._known.get(_key(number, hashed), 0) & 0xFF for hashed in named]
        return moves

    def codes(self, rows: Rows, campaigns: Indices) -> Codes | None:
        """None if no row has any."""
        return self._look_up(rows, campaigns)[0]

    def learn(self, rows: Rows, campaigns: Indices, names: ValueNames) -> Codes | None:
        """The codes of new impressions. Their new values get codes while there are any to give."""
        codes, unknown = self._look_up(rows, campaigns)
        admitted = False
        for (number, hashed), _ in unknown.most_common():  # Pairs cover the first codes, so the commonest get those.
            feature, value = names[hashed]
            place = self._place(number, feature)
            if place is not None and not self._has_ended(number):
                admitted |= self._admit(number, place, value)
        return self.codes(rows, campaigns) if admitted else codes

    def challenges(self, rows: Rows, campaigns: Indices, names: ValueNames) -> Iterator[Challenge]:
        """Lets a sample of new impressions vote. Each challenge is to be settled before the voting goes on."""
        if not self._index.is_full.any():
            return
        sample = self._index.is_full.take(campaigns, mode="clip") & ((rows["key"] >> 32) % ONE_IN == 0)
        for field in feature_fields(rows):
            voting = sample & (rows[field] != 0)
            for number, hashed in zip(campaigns[voting].tolist(), rows[field][voting].tolist(), strict=True):
                feature, value = names[hashed]
                place = self._place(number, feature)
                if place is None or len(self.features[number][place].values) < MAX_VALUES or self._has_ended(number):
                    continue
                is_pooled = _key(number, hashed) not in self._known
                votes = _count_vote(self.features[number][place], hashed, is_pooled)
                if is_pooled and votes % WINNING_VOTES == 0:
                    yield Challenge(number, place, value, votes)

    def code_won(self, challenge: Challenge, impressions_by_code: Values) -> int | None:
        """That of the value with the fewest votes, and then impressions, if the challenger has over twice its votes."""
        feature = self.features[challenge.campaign][challenge.place]
        votes = np.array([feature.votes.get(hashed, 0) for hashed in feature.hashes])
        weakest = int(np.lexsort((impressions_by_code, votes))[0])
        return weakest + 1 if 2 * votes[weakest] < challenge.votes else None

    def give_code(self, challenge: Challenge, code: int, next_id: int) -> None:
        number, place = challenge.campaign, challenge.place
        feature = self.features[number][place]
        self._drop_value(number, value_hash(feature.name, feature.values[code - 1]))
        feature.values[code - 1], feature.code_since[code] = challenge.value, next_id
        self._enter_value(number, place, code)
        self.__dict__.pop("_index", None)

    def still_valid(self, codes: Codes, campaigns: Indices, numbers: Values) -> Codes:
        """Of remembered impressions. A code that has changed hands since is 0, as its impression is now pooled."""
        index = self._index
        valid = numbers[:, None] >= index.since.take(campaigns, axis=0, mode="clip")
        if len(index.moved_codes):
            at, since = index.moved_codes.find(_cell(campaigns[:, None], np.arange(PLACES), codes).ravel())
            valid[np.divmod(at, PLACES)] &= numbers[at // PLACES] >= since
        return codes * valid

    def _look_up(self, rows: Rows, campaigns: Indices) -> tuple[Codes | None, Counter[tuple[int, int]]]:
        fields, unknown = feature_fields(rows) if self.features else [], Counter[tuple[int, int]]()
        has_slots = "page_slot" in (rows.dtype.names or ())
        if not fields and not has_slots:
            return None, unknown
        codes = np.zeros((len(rows), PLACES), np.uint8)
        if has_slots:
            codes[:, PAGE_SLOT] = rows["page_slot"]
        wanted = self._index.has_features.take(campaigns, mode="clip")
        salts = campaigns.astype(np.uint64) * np.uint64(SPREAD)
        for field in fields:
            at = np.flatnonzero(wanted & (rows[field] != 0))
            values = rows[field][at]
            found = np.fromiter(map(self._known.get, (values ^ salts[at]).tolist(), repeat(0)), np.intp, len(at))
            if not (known := found > 0).all():
                unknown.update(zip(campaigns[at[~known]].tolist(), values[~known].tolist(), strict=True))
                at, found = at[known], found[known]
            codes[at, found >> 8] = found & 0xFF
        return codes, unknown

    def _has_ended(self, number: int) -> bool:
        """Its values then stay as they are, since they name the segments of its result."""
        return self._catalog.by_number[number].ending is not None

    def _place(self, number: int, name: str) -> int | None:
        return next((place for place, feature in enumerate(self.features[number]) if feature.name == name), None)

    def _admit(self, number: int, place: int, value: Value) -> bool:
        feature = self.features[number][place]
        if len(feature.values) == MAX_VALUES:
            return False
        feature.values.append(value)
        self._enter_value(number, place, len(feature.values))
        if len(feature.values) == MAX_VALUES:
            self.__dict__.pop("_index", None)
        return True

    def _enter(self, number: int) -> None:
        for place, feature in enumerate(self.features[number]):
            for code in range(1, len(feature.values) + 1):
                self._enter_value(number, place, code)

    def _enter_value(self, number: int, place: int, code: int) -> None:
        feature = self.features[number][place]
        value = feature.values[code - 1]
        self._known[_key(number, value_hash(feature.name, value))] = place << 8 | code
        if isinstance(value, int):
            self._without_text[value].add(number)

    def _drop_value(self, number: int, hashed: int) -> None:
        del self._known[_key(number, hashed)]
        self._has_text(number, hashed)

    def _has_text(self, number: int, hashed: int) -> None:
        """Or needs none any longer."""
        self._without_text[hashed].discard(number)
        if not self._without_text[hashed]:
            del self._without_text[hashed]

    @cached_property
    def _index(self) -> FeatureIndex:
        size = max(self.features, default=-1) + 2
        since, is_full, moved = np.full((size, PLACES), NEVER), np.zeros(size, np.bool_), []
        since[:, PAGE_SLOT] = -NEVER
        for number, features in self.features.items():
            for place, feature in enumerate(features):
                since[number, place] = feature.since
                is_full[number] |= len(feature.values) == MAX_VALUES
                moved += [(number, place, *each) for each in feature.code_since.items()]
        numbers, places, codes, firsts = np.array(moved, np.int64).reshape(-1, 4).T
        has_features = since[:, :PAGE_SLOT].min(axis=1) < NEVER
        return FeatureIndex(has_features, is_full, since, Lookup(_cell(numbers, places, codes), firsts))


def _count_vote(feature: Feature, hashed: int, is_pooled: bool) -> int:
    """Returns the value's votes in the present round."""
    if feature.sampled % ROUND_VOTES == 0:
        feature.votes = {}
    if feature.sampled == 2 * ROUND_VOTES:
        feature.sampled, feature.sampled_without_code = ROUND_VOTES, feature.sampled_without_code // 2
    feature.votes[hashed] = feature.votes.get(hashed, 0) + 1
    feature.sampled += 1
    feature.sampled_without_code += is_pooled
    return feature.votes[hashed]


def _key(number: int, value: int) -> int:
    return value ^ (number * SPREAD) & 0xFFFFFFFFFFFFFFFF


def _cell(numbers: Indices, places: Indices, codes: Codes | Values) -> Keys:
    return (numbers << 16 | places << 8 | codes).astype(np.uint64)
