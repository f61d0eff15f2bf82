"""Reads and writes users' files, and words what is wrong with them."""

import difflib
import errno
import heapq
import json
import os
import re
import secrets
import stat
import sys
import tomllib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, ClassVar, Self, TextIO

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from adbandit._errors import AdbanditError

MAX_FILE_BYTES = 1 << 30
PIECE_CHARACTERS = 1 << 20
STDIN = Path("-")
STANDARD_STREAMS = {"/dev/stdin": 0, "/dev/stdout": 1, "/dev/stderr": 2}
LINUX_ACL = "system.posix_acl_access"
MOST_COMPARED = 100  # Names, in the search for the nearest.


def suggest(word: str, known: list[str]) -> str:
    close = difflib.get_close_matches(word, known, n=1, cutoff=0.5)
    if close:
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(known)}." if 0 < len(known) <= 12 else ""


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def some_of(names: list[str], most: int = 10) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


class Strict(BaseModel):
    """Rejects unknown keys with a suggestion."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, hide_input_in_errors=True)
    ELSEWHERE: ClassVar[dict[str, str]] = {}  # Keys that belong in another table, with what to say of each.

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        for key in data if isinstance(data, dict) else ():
            if key not in cls.model_fields:
                hint = cls.ELSEWHERE.get(key) or suggest(key, list(cls.model_fields))
                raise ValueError(f"unknown key {key!r}. {hint}".strip())
            if isinstance(data[key], bool) and cls.model_fields[key].annotation not in (bool, bool | None):
                raise ValueError(f"{key} cannot be true or false")
        return data

    @classmethod
    def read(cls, path: Path) -> Self:
        """From TOML or JSON. No TOML starts with a brace."""
        text = read_text(path)
        is_json = path.suffix.lower() == ".json" or text.lstrip().startswith("{")
        with explained(_name(path)):
            return cls.model_validate(parse_json(text, _name(path)) if is_json else _parse_toml(text, path))


def _name(path: Path) -> str:
    return "Standard input" if path == STDIN else str(path)


def _descriptor(path: Path) -> int | None:
    """Of the open stream that the path names. Opening it again fails for a socket, or for another user's pipe."""
    numbered = re.fullmatch(r"/(?:dev|proc/self)/fd/([0-9]{1,9})", str(path))
    return int(numbered[1]) if numbered else STANDARD_STREAMS.get(str(path))


def open_text(path: Path) -> TextIO:
    """For reading. `-` is standard input."""
    descriptor = 0 if path == STDIN else _descriptor(path)
    if descriptor is None:
        return path.open(encoding="utf-8-sig")
    if path != STDIN and stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.lseek(descriptor, 0, os.SEEK_SET)  # A secret's file may be read more than once.
    return open(descriptor, encoding="utf-8-sig", closefd=False)


def read_text(path: Path) -> str:
    pieces: list[str] = []
    length = 0
    with readable(path), open_text(path) as stream:
        size = os.fstat(stream.fileno()).st_size  # Zero for a pipe, which shows its length only as it is read.
        while max(size, length) <= MAX_FILE_BYTES:
            piece = stream.read(PIECE_CHARACTERS)
            if not piece:
                return "".join(pieces)
            pieces.append(piece)
            length += len(piece)
    raise AdbanditError(f"{_name(path)} is over the limit of 1 GiB.")


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode("utf-8", "backslashreplace"))


def write_bytes(path: Path, data: bytes) -> None:
    """Writes the whole file or changes nothing. A file that is replaced keeps who may read it, and a link stays."""
    if path == STDIN:
        raise AdbanditError("This cannot be written to standard output. Give a file's name in place of -.")
    descriptor = _descriptor(path)
    try:
        if descriptor is not None:
            with open(descriptor, "wb", closefd=False) as stream:
                stream.write(data)
            return
        try:
            old = path.stat()
        except FileNotFoundError:
            old = None
        if old and not stat.S_ISREG(old.st_mode):
            path.write_bytes(data)  # A device or a pipe cannot be replaced.
        elif old and not os.access(path, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        else:
            _replace(Path(os.path.realpath(path)), data, old)
    except OSError as error:
        raise AdbanditError(f"Cannot write {path}: {error.strerror}.") from None


def _replace(target: Path, data: bytes, old: os.stat_result | None) -> None:
    draft = target.with_name(f".adbandit-{secrets.token_hex(8)}.draft")
    mode = old.st_mode & 0o600 if old else 0o666  # Private until it has the old file's owner and group.
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(data)
            file.flush()
            if old:
                _keep_access(file.fileno(), target, old)
            os.fsync(file.fileno())  # Some file systems only report a full disk here.
        draft.replace(target)
    finally:
        with suppress(OSError):
            draft.unlink()


def _keep_access(draft: int, target: Path, old: os.stat_result) -> None:
    if sys.platform == "win32":
        return
    for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):  # A user may be allowed the first alone.
        with suppress(OSError):
            os.fchown(draft, owner, group)
    mode, same_group = stat.S_IMODE(old.st_mode), os.fstat(draft).st_gid == old.st_gid
    if not same_group:
        mode &= ~0o070 | (mode & 0o007) << 3  # Another group gets no more than everybody had.
    if sys.platform == "linux":
        with suppress(OSError):
            os.removexattr(draft, LINUX_ACL)  # The folder's default, which the old file may not have had.
        if same_group:
            with suppress(OSError):
                os.setxattr(draft, LINUX_ACL, os.getxattr(target, LINUX_ACL))
    with suppress(PermissionError):  # FAT and some network shares have no modes.
        os.fchmod(draft, mode)


def read_toml(path: Path) -> dict[str, Any]:
    return _parse_toml(read_text(path), path)


def _parse_toml(text: str, path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise AdbanditError(f"{_name(path)} is not valid TOML: {error}") from None


def parse_json(text: str, subject: str) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(table := dict(pairs)) < len(pairs):
            raise ValueError(f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} is given twice")
        return table

    try:
        return json.loads(text, object_pairs_hook=without_repeats)
    except (ValueError, RecursionError) as error:
        raise AdbanditError(f"{subject} is not valid JSON: {error}") from None


@contextmanager
def readable(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise AdbanditError(f"Cannot read {_name(path)}: {error.strerror or error}.") from None
    except UnicodeDecodeError:
        raise AdbanditError(f"{_name(path)} is not UTF-8 text. Save it again with the encoding UTF-8.") from None


@contextmanager
def explained(subject: str) -> Iterator[None]:
    """Words validation errors. Values are left out, since they may be secrets."""
    try:
        yield
    except ValidationError as error:
        problems = [
            ": ".join(filter(None, [".".join(map(str, e["loc"])), e["msg"].removeprefix("Value error, ")]))
            for e in error.errors()[:5]
        ]
        raise AdbanditError(f"{subject}: " + "\n  ".join(problems)) from None


def nearest(name: str, known: Sequence[str]) -> str | None:
    """difflib is slow, so it sees only the names that share the most pairs of letters with this one."""
    name, folded = name.casefold(), {each.casefold(): each for each in known}
    pairs = {name[at : at + 2] for at in range(len(name) - 1)}
    likely = heapq.nlargest(MOST_COMPARED, folded, key=lambda each: (sum(map(each.__contains__, pairs)), -len(each)))
    close = difflib.get_close_matches(name, likely, n=1, cutoff=0.5)
    return folded[close[0]] if close else None
