"""A machine that is not ours: no Java or an odd one, a broken Docker, strange paths and a full disk."""

import os
import resource
import shutil
import stat
import struct
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from unittest.mock import Mock

import docker.errors
import pytest
from testcontainers.community import kafka as containers

from adbandit._errors import AdbanditError
from adbandit._kafka import connect
from adbandit._kafka.api import TopicPlan
from consumer.config.files import LINUX_ACL, write_text
from consumer.config.settings import Settings
from producer_sim.brokers import find, java, local
from producer_sim.demo.run import run_demo
from tests.support.data import write_csv
from tests.support.rigs import clean_environment

pytestmark = pytest.mark.heavy

linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs /dev/full or Linux's ACLs")
root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
MKDIR = shutil.which("mkdir")


def script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return str(path)


def fake_java(home, version="21.0.2", name="java", says=None):
    answer = f'    java.home = {says or home}\nopenjdk version "{version}"'
    return script(home / "bin" / name, f"echo '{answer}' >&2")


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Has nothing installed, an empty cache, and only its usr/bin on the PATH."""
    for name in ("JAVA_HOME", "MAVEN_HOME", "M2_HOME", "HOMEBREW_PREFIX", find.BROKER_SETTING):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path / "usr/bin"))
    monkeypatch.setattr(java, "MAC_ROOT", tmp_path)
    monkeypatch.setattr(local, "user_cache_path", lambda _: tmp_path / "cache")
    monkeypatch.setattr(find, "docker_is_running", lambda: False)
    return tmp_path


@pytest.fixture
def container(machine, monkeypatch):
    kind = Mock()
    monkeypatch.setattr(find, "docker_is_running", lambda: True)
    monkeypatch.setattr(containers, "KafkaContainer", kind)
    return kind.return_value.with_kraft.return_value


def test_the_docker_image_is_the_one_testcontainers_tests_with():
    assert containers.KafkaContainer.__init__.__defaults__[0] == find.DOCKER_IMAGE


@pytest.mark.parametrize("error", [docker.errors.ImageNotFound("no luck"), TimeoutError("no luck")])
def test_the_demo_goes_on_in_process_when_docker_fails(machine, container, capsys, error):
    container.start.side_effect = error
    container.stop.side_effect = docker.errors.APIError("gone")
    run_demo(write_csv(machine / "ads.csv", 30), Settings(), machine / "chart.png", 0)
    output = capsys.readouterr().out
    assert output.startswith("Running in-process, without Kafka: Java is not installed, and Docker could not start")
    assert "no luck" in output
    assert "The answer" in output
    container.stop.assert_called_once()


def test_docker_that_was_asked_for_is_not_passed_over(container, monkeypatch):
    monkeypatch.setenv(find.BROKER_SETTING, "docker")
    container.start.side_effect = RuntimeError("exited")
    with pytest.raises(AdbanditError, match=r"is docker, but Docker could not start .*exited"):
        find.find_broker(None).__enter__()


def test_a_failure_of_the_caller_is_not_taken_for_the_brokers(container):
    with pytest.raises(AdbanditError, match=r"^mine$"), find.find_broker(None):
        raise AdbanditError("mine")
    container.stop.assert_called_once()


@pytest.mark.parametrize(
    ("maven", "reason"),
    [("echo offline; exit 1", "Maven could not fetch Kafka: offline"), (f"{MKDIR} libs", "Kafka did not start")],
)
def test_a_local_broker_that_fails_is_passed_over(machine, container, monkeypatch, maven, reason):
    fake_java(machine / "usr")
    script(machine / "usr/bin/mvn", maven)
    with find.find_broker(None) as found:
        assert found.address == container.get_bootstrap_server()
        assert found.passed_over.startswith(reason)
    monkeypatch.setattr(find, "docker_is_running", lambda: False)
    with find.find_broker(None) as found:
        assert found.address is None
        assert found.description.startswith(reason)


@pytest.mark.parametrize(
    "place",
    ["opt/homebrew/opt/openjdk", "usr/local/opt/openjdk@21", "Library/Java/JavaVirtualMachines/a/Contents/Home"],
)
def test_java_is_found_behind_the_stub_of_macos_and_handed_to_maven(machine, monkeypatch, place):
    monkeypatch.setattr(java, "PLATFORM", "darwin")
    script(machine / "usr/bin/java", "echo 'Unable to locate a Java Runtime.' >&2; exit 1")
    assert local.what_is_missing() == "Java is not installed"
    program = fake_java(machine / place, says=machine)
    assert local.what_is_missing() == "Maven is not installed"
    script(machine / "opt/homebrew/bin/mvn", f'{MKDIR} libs; printf %s "$JAVA_HOME" > libs/home')
    assert local.java_command()[0] == program
    assert (local.jars_folder() / "home").read_text() == str(machine)


def test_java_home_comes_first_unless_it_is_too_old(machine, monkeypatch):
    monkeypatch.setenv("JAVA_HOME", str(machine / "my jdk"))
    fake_java(machine / "my jdk", "1.8.0_402")
    assert local.what_is_missing() == "Java is older than 17"
    on_path = fake_java(machine / "usr")
    assert java.find_java().program == on_path
    assert fake_java(machine / "my jdk", "17") == java.find_java().program


def test_the_names_and_places_of_windows(machine, monkeypatch):
    monkeypatch.setattr(java, "PLATFORM", "win32")
    monkeypatch.setenv("PROGRAMFILES", str(machine / "Program Files"))
    program = fake_java(machine / "Program Files/Eclipse Adoptium/jdk-21", name="java.exe")
    script(machine / "usr/bin/mvn", "exit 1")
    script(machine / "usr/bin/mvn.cmd", f"{MKDIR} libs")
    assert local.java_command()[0] == program


def test_two_fetches_at_once_both_succeed(machine, monkeypatch):
    fake_java(machine / "usr")
    script(machine / "usr/bin/mvn", f"{MKDIR} libs; : > libs/kafka.jar")
    both, rename = threading.Barrier(2), Path.rename

    def rename_together(path, target):
        both.wait(60)
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", rename_together)
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(local.fetch_jars, ["1", "1"])
    assert first == second
    assert [path.name for path in (machine / "cache").rglob("*")] == ["kafka-1", "kafka.jar"]


def test_a_cache_that_cannot_be_written_is_named(machine):
    fake_java(machine / "usr")
    script(machine / "usr/bin/mvn", "")
    (machine / "cache").touch()
    with pytest.raises(AdbanditError, match="Cannot fetch Kafka into"):
        local.fetch_jars()


def test_properties_are_escaped_as_java_reads_them(tmp_path):
    local.write_properties(tmp_path / "p", {"#a b=": " C:\\new é😀\n", "n": 1, "jaas": 'x y="z";'})
    assert (tmp_path / "p").read_text().splitlines() == [
        r"\u0023a\u0020b\u003d=\u0020C:\u005cnew \u00e9\ud83d\ude00\u000a",
        "n=1",
        'jaas=x y="z";',
    ]


def test_a_broker_keeps_its_data_in_a_folder_of_any_name(local_kafka, tmp_path, monkeypatch):
    monkeypatch.setenv("LC_ALL", "C")
    folder = tmp_path / "données, 広告 \\new 😀"
    kafka = local.LocalKafka(folder)
    try:
        kafka.start()
        with closing(connect(Settings(bootstrap_servers=kafka.address).connection())) as cluster:
            cluster.create(TopicPlan("kept", 1, 1, {}))
            assert list(cluster.end_offsets(cluster.describe(["kept"])["kept"].partitions).values()) == [0]
    finally:
        kafka.stop(0)
    assert (folder / "data/kept-0").is_dir()
    assert list(tmp_path.iterdir()) == [folder]


@contextmanager
def disk_with_room_for(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def contents(folder):
    return {path.name: path.is_symlink() or path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("name", ["old", "link", "new", "dangling"])
def test_a_write_that_fails_changes_nothing(tmp_path, name):
    (tmp_path / "old").write_text("precious")
    (tmp_path / "link").symlink_to("old")
    (tmp_path / "dangling").symlink_to("absent")
    before = contents(tmp_path)
    with pytest.raises(AdbanditError, match=f"Cannot write .*{name}: File too large"), disk_with_room_for(100):
        write_text(tmp_path / name, "x" * 1000)
    assert contents(tmp_path) == before


def test_a_chart_that_does_not_fit_leaves_the_old_one(machine):
    file = write_csv(machine / "ads.csv", 30)
    (chart := machine / "chart.png").write_text("precious")
    before = contents(machine)
    with pytest.raises(AdbanditError, match="Cannot write"), disk_with_room_for(15_000):
        run_demo(file, Settings(), chart, 0)
    assert contents(machine) == before


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666])
@pytest.mark.parametrize("name", ["x" * 255, "link"], ids=["file", "link"])
def test_a_replaced_file_keeps_its_mode_and_its_draft_is_no_more_readable(tmp_path, monkeypatch, mode, name):
    (file := tmp_path / ("x" * 255)).write_text("old")
    file.chmod(mode)
    (tmp_path / "link").symlink_to(file)
    created, real_open = [], os.open

    def watched(*arguments):
        created.append(stat.S_IMODE(os.fstat(descriptor := real_open(*arguments)).st_mode))
        return descriptor

    with monkeypatch.context() as patch:
        patch.setattr(os, "open", watched)
        write_text(tmp_path / name, "new")
    assert created == [0o600]
    assert stat.S_IMODE(file.stat().st_mode) == mode
    assert contents(tmp_path) == {file.name: b"new", "link": True}


@root
def test_the_owner_is_kept_and_another_group_gains_nothing(tmp_path, monkeypatch):
    (file := tmp_path / "f").touch()
    os.chown(file, 1234, 5678)
    file.chmod(0o640)
    write_text(file, "new")
    assert (file.stat().st_uid, file.stat().st_gid, stat.S_IMODE(file.stat().st_mode)) == (1234, 5678, 0o640)
    monkeypatch.setattr(os, "fchown", Mock(side_effect=PermissionError))
    write_text(file, "newer")
    assert (file.read_text(), stat.S_IMODE(file.stat().st_mode)) == ("newer", 0o600)


@linux
def test_an_access_list_is_neither_lost_nor_gained(tmp_path):
    entries = [(1, 6, -1), (2, 4, 1234), (4, 0, -1), (16, 4, -1), (32, 0, -1)]  # One other user may read.
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    (shared := tmp_path / "shared").touch()
    (plain := tmp_path / "plain").touch()
    try:
        os.setxattr(shared, LINUX_ACL, acl)
    except OSError:
        pytest.skip("this file system has no access lists")
    write_text(shared, "new")
    os.setxattr(tmp_path, "system.posix_acl_default", acl)
    write_text(plain, "new")
    assert os.getxattr(shared, LINUX_ACL) == acl
    assert LINUX_ACL not in os.listxattr(plain)


def test_a_named_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        write_text(pipe, "through")
        assert reader.read() == "through"


def ending(stdout, *command, env=None, **options):
    env = clean_environment() | {"PYTHONUNBUFFERED": ""} | (env or {})
    command = [sys.executable, "-m", *command]
    done = subprocess.run(command, env=env, stdout=stdout, stderr=subprocess.PIPE, text=True, **options)
    return done.returncode, done.stderr


FULL = (1, "Error: Cannot write to standard output: No space left on device.\n")


@linux
@pytest.mark.parametrize("command", ["--help", "topics", "topics --json"])
def test_output_that_has_nowhere_to_go(command):
    command = ["consumer", *command.split()]
    with open("/dev/full", "w") as full:
        assert ending(full, *command) == FULL
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe:
        assert ending(pipe, *command) == (1, "")


def test_closed_output_is_not_a_success():
    code, stderr = ending(None, "consumer", "topics", preexec_fn=lambda: os.close(1))
    assert (code, stderr) == (1, "Error: Cannot write to standard output: Bad file descriptor.\n")


@linux
def test_export_to_a_full_disk_and_over_a_private_file(app, tmp_path):
    app.apply()
    with open("/dev/full", "w") as full:
        assert ending(full, "consumer", "export", env=app.env) == FULL
        assert ending(full, "consumer", "export", env=app.env | {"PYTHONUNBUFFERED": "1"}) == FULL
    (file := tmp_path / "export.json").touch(0o600)
    app.run("export", file)
    assert "summer" in file.read_text()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
