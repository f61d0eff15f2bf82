"""Names such as /dev/stdin mean a stream that is already open, which the process may be unable to open again.

In a container, the pipes belong to root. A socket shows the same without a second user.
"""

import socket
import subprocess
import sys
from pathlib import Path

import pytest

from adbandit._errors import AdbanditError
from consumer.config import files

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such names")

COPY = """
import pathlib, sys
from consumer.config.files import read_text, write_text
write_text(pathlib.Path(sys.argv[2]), read_text(pathlib.Path(sys.argv[1])))
"""


@pytest.mark.parametrize(("source", "target"), [("/dev/stdin", "/dev/stdout"), ("/dev/fd/0", "/proc/self/fd/1")])
def test_streams_that_cannot_be_opened_again(source, target):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall("été".encode())
        ours.shutdown(socket.SHUT_WR)
        subprocess.run([sys.executable, "-c", COPY, source, target], stdin=theirs, stdout=theirs, check=True)
        assert ours.recv(100).decode() == "été"


def test_a_file_that_the_shell_opened_to_append_to_is_not_replaced(tmp_path):
    log = tmp_path / "log"
    log.write_text("first\n")
    with log.open("a") as stream:
        files.write_text(Path(f"/dev/fd/{stream.fileno()}"), "second\n")
    assert log.read_text() == "first\nsecond\n"


def test_an_open_file_can_be_read_twice(tmp_path):
    password = tmp_path / "password"
    password.write_text("hunter2")
    with password.open() as stream:
        name = Path(f"/dev/fd/{stream.fileno()}")
        assert [files.read_text(name), files.read_text(name)] == ["hunter2", "hunter2"]


def test_a_stream_without_an_end_meets_the_size_limit(monkeypatch):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 10)
    monkeypatch.setattr(files, "PIECE_CHARACTERS", 4)
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(b"#" * 100)
        with pytest.raises(AdbanditError, match="over the limit"):
            files.read_text(Path(f"/dev/fd/{theirs.fileno()}"))


def test_a_stream_that_is_not_open_is_named():
    with pytest.raises(AdbanditError, match="Cannot read /dev/fd/999999"):
        files.read_text(Path("/dev/fd/999999"))
