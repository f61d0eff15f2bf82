"""The part of `check` that says what each mapping's `exclude` leaves out."""

from collections.abc import Iterable, Iterator

from consumer.config.settings import Settings
from consumer.decoding.decoder import KINDS, NAMELESS, Decoder

Counts = dict[str, dict[str, int]]  # The records excluded and kept, for each kind of event that has an `exclude`.
ROLES = {each: role for role, kind in KINDS.items() for each in (kind, NAMELESS.get(kind, kind))}


def counts(decoders: Iterable[Decoder]) -> Counts:
    return {
        ROLES[reader.kind]: {"excluded": decoder.excluded[reader.kind], "kept": decoder.kept[reader.kind]}
        for decoder in decoders
        for reader in decoder.readers
        if reader.exclude
    }


def findings(by_role: Counts, settings: Settings) -> Iterator[tuple[bool | None, str]]:
    """None marks a note."""
    for role, count in by_role.items():
        excluded, total = count["excluded"], count["excluded"] + count["kept"]
        if count["kept"]:
            yield True, f"`exclude` under [{role}] leaves out {excluded:,} of {total:,} recent {role}."
        elif excluded:
            text = f"`exclude` under [{role}] leaves out all {total:,} recent {role}, so none would count."
            yield None, f"{text} One matching path is enough to leave a record out. Check its paths and values."
    if "impressions" in by_role and by_role["impressions"]["excluded"]:
        for role, format in settings.inputs.items():
            if not format.exclude:
                text = f"The {role} of excluded impressions would wait, and end as orphans."
                yield None, f"{text} Set `exclude` under [{role}] too."
