"""Rewrites the .proto source that a registry gives, so that protoc accepts it.

Registries are more lenient than protoc. They keep options whose definitions were never imported, and when they print
a descriptor they may write `option map_entry` or leave out proto2's `optional`.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

TOKEN = re.compile(r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[\w.+-]+|\S""", re.DOTALL)
NEEDED_OPTION = re.compile(r"default|allow_alias|features(\.\w+)?")  # No other changes how bytes are read.

Tokens = list[str]


class ProtoSource(NamedTuple):
    text: str
    imports: list[str]


def for_protoc(text: str, can_import: Callable[[str], bool]) -> ProtoSource:
    """An import that cannot be had is left out, because only options may have needed it."""
    lines, imports = [], []
    blocks: list[str] = []  # The keyword of each block that is open.
    is_proto2 = True
    for statement in _statements(text):
        keyword = statement[0]
        if keyword == "option" and not _is_needed(statement[1:]):
            continue
        if keyword == "import" and not blocks:
            name = statement[-2][1:-1]
            if not can_import(name):
                continue
            imports.append(name)
        if keyword in ("syntax", "edition") and not blocks:
            is_proto2 = "proto2" in statement[2]
        if keyword != "option" and "[" in statement:
            statement = _with_needed_options(statement)
        if is_proto2 and blocks[-1:] == ["message"] and _is_field_without_label(statement):
            statement = ["optional", *statement]
        if statement[-1] == "{":
            blocks.append(keyword)
        elif statement[-1] == "}":
            blocks = blocks[:-1]
        lines.append(" ".join(statement))
    return ProtoSource("\n".join(lines), imports)


def _statements(text: str) -> Iterator[Tokens]:
    """Each ends with a semicolon, or with a brace of a block. The braces of an option's value end nothing."""
    statement: Tokens = []
    depth = 0
    for token in TOKEN.findall(text):
        if token.startswith(("//", "/*")):
            continue
        statement.append(token)
        in_option = depth > 0 or statement[0] == "option"
        if token == "[" or (token == "{" and in_option):
            depth += 1
        elif token in ("]", "}") and depth > 0:
            depth -= 1
        elif token in (";", "{", "}") and depth == 0:
            yield statement
            statement = []
    if statement:
        yield statement


def _with_needed_options(statement: Tokens) -> Tokens:
    """For a statement that ends with options in square brackets."""
    start = statement.index("[")
    options: list[Tokens] = [[]]
    depth = 0
    for token in statement[start + 1 : -2]:
        if token in ("[", "{", "<"):
            depth += 1
        elif token in ("]", "}", ">"):
            depth -= 1
        if token == "," and depth == 0:
            options.append([])
        else:
            options[-1].append(token)
    needed = ", ".join(" ".join(option) for option in options if _is_needed(option))
    brackets = [f"[{needed}]"] if needed else []
    return [*statement[:start], *brackets, statement[-1]]


def _is_needed(option: Tokens) -> bool:
    return bool(option and NEEDED_OPTION.fullmatch(option[0]))


def _is_field_without_label(statement: Tokens) -> bool:
    """Such a field starts `TYPE NAME =`."""
    return statement[2:3] == ["="] and statement[0] != "option"
