"""`--leave-out`, and the check of any ad's name that a flag gives."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from adbandit._errors import AdbanditError
from consumer.config.files import nearest, some_of
from producer_sim.compare.reading.matrix import Matrix


def require_ad(name: str, ads: Sequence[str], flag: str) -> None:
    if name not in ads:
        close = nearest(name, ads)
        hint = f"Its ads are {some_of(list(map(repr, ads)))}." if close is None else f"Did you mean {close!r}?"
        raise AdbanditError(f"There is no ad {name!r} for {flag}. {hint}")


def note_on_leaving_out(left_out: Collection[str], ads: Sequence[str]) -> str:
    """It checks the names first."""
    for name in left_out:
        require_ad(name, ads, "--leave-out")
    if len(set(ads) - set(left_out)) < 2:
        raise AdbanditError("--leave-out leaves fewer than two ads to compare.")
    return f"Left out, as asked: {some_of(list(dict.fromkeys(left_out)))}."


def matrix_without(matrix: Matrix, left_out: Collection[str]) -> Matrix:
    if not left_out:
        return matrix
    matrix.notes.append(note_on_leaving_out(left_out, matrix.ads))
    kept = [at for at, ad in enumerate(matrix.ads) if ad not in left_out]
    return replace(matrix, ads=[matrix.ads[at] for at in kept], cells=matrix.cells[:, kept])
