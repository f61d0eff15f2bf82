"""Turns a registry's Protobuf schemas into descriptors, with protoc where they come as source."""

import os
import re
import subprocess
import sys
from base64 import b64decode
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool  # type: ignore[import-untyped]

from adbandit._errors import CannotDecodeYet
from consumer.decoding.registry.proto_source import for_protoc

# Puts the files that a registry takes for granted (google/protobuf, google/type, confluent) in the default pool.
import_module("confluent_kafka.schema_registry.protobuf")
import_module("grpc_tools")  # It runs in a process of its own, but its absence should show at start.

BASE64 = re.compile(r"[A-Za-z0-9+/]+={0,2}")
SHARED_MEMORY = "/dev/shm"  # Writable even in a container whose root file system is not.
COMPILE_SECONDS = 10
SOURCE_FILE = "adbandit-schema.proto"
NO_KEY_TYPES = {
    descriptor_pb2.FieldDescriptorProto.Type.Value(f"TYPE_{name}")
    for name in ("BYTES", "DOUBLE", "ENUM", "FLOAT", "GROUP", "MESSAGE")
}

File = Any  # A FileDescriptorProto.


class BadSchema(Exception):
    """Holds what protoc said."""


def descriptors(texts: Mapping[str, str]) -> list[File]:
    """`texts` are source or descriptors in base64, by file name. There and in the result, imports come first."""
    files: dict[str, File] = {}
    for name, text in texts.items():
        if name in files:  # An earlier file imported the built-in one.
            continue
        if BASE64.fullmatch(text):
            file = descriptor_pb2.FileDescriptorProto.FromString(b64decode(text))
            _add_built_in(file.dependency, files)
        else:
            source = for_protoc(text, lambda needed: needed in files or _built_in(needed) is not None)
            _add_built_in(source.imports, files)
            file = _compile(source.text, list(files.values()))
            for message in file.message_type:
                _restore_maps(message)
        file.name = name
        files[name] = file
    return list(files.values())


def _built_in(name: str) -> File | None:
    try:
        found = descriptor_pool.Default().FindFileByName(name)
    except KeyError:
        return None
    return descriptor_pb2.FileDescriptorProto.FromString(found.serialized_pb)


def _add_built_in(names: list[str], files: dict[str, File]) -> None:
    for name in names:
        if name not in files:
            file = _built_in(name)
            if file is None:
                raise BadSchema(f"it has no reference for its import {name!r}")
            _add_built_in(file.dependency, files)
            files[name] = file


def _compile(source: str, imports: list[File]) -> File:
    """Imports reach protoc as descriptors, so no name from the registry becomes a path."""
    command = [sys.executable, "-m", "grpc_tools.protoc", "--proto_path=.", "--descriptor_set_in=imports"]
    command += ["--descriptor_set_out=compiled", SOURCE_FILE]
    try:
        with TemporaryDirectory(dir=SHARED_MEMORY if os.access(SHARED_MEMORY, os.W_OK) else None) as folder:
            Path(folder, SOURCE_FILE).write_text(source, "utf-8")
            Path(folder, "imports").write_bytes(descriptor_pb2.FileDescriptorSet(file=imports).SerializeToString())
            done = subprocess.run(
                command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=COMPILE_SECONDS
            )
            if done.returncode == 0:
                return descriptor_pb2.FileDescriptorSet.FromString(Path(folder, "compiled").read_bytes()).file[0]
    except (OSError, subprocess.TimeoutExpired) as error:
        raise CannotDecodeYet(f"The Protobuf compiler cannot run: {error}") from None

    # The schema is to blame only if protoc points at one of its files.
    complaints = done.stderr.decode(errors="replace")
    complaint = re.search(r"^\S+\.proto(?::\d+)*: (?!warning)(.*?)\.?\r?$", complaints, re.MULTILINE)
    if complaint:
        raise BadSchema(complaint[1][:200])
    raise CannotDecodeYet(f"The Protobuf compiler failed with the status {done.returncode}. {complaints[-200:]}")


def _restore_maps(message: Any) -> None:
    """Makes the nested messages those that the source shows, and marks the entries that it spells out."""
    # A record names its message by position, and the entry that protoc makes for `map<K, V>` has none in the source.
    message.nested_type.sort(key=lambda nested: nested.options.map_entry)
    for nested in message.nested_type:
        _restore_maps(nested)
        if any(_is_map(field, nested) for field in message.field):
            nested.options.map_entry = True


def _is_map(field: Any, entry: Any) -> bool:
    """Goes by the shape that Protobuf gives to a map, because older Karapace drops `option map_entry`."""
    entry_name = "".join(word[:1].upper() + word[1:] for word in field.name.split("_")) + "Entry"
    shape = [(part.name, part.number, part.label) for part in entry.field]
    return (
        field.label == field.LABEL_REPEATED
        and entry.name == entry_name
        and field.type_name.endswith(f".{entry_name}")
        and shape == [("key", 1, field.LABEL_OPTIONAL), ("value", 2, field.LABEL_OPTIONAL)]
        and entry.field[0].type not in NO_KEY_TYPES
    )
