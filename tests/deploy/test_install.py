"""Installs the project as users do, in clean environments outside the checkout."""

import json
import re
import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from tests.support.data import ROOT, write_csv
from tests.support.needs import unavailable
from tests.support.rigs import KafkaApp, clean_environment, click, impression
from tests.support.serving import ServeProcess

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
UV = [sys.executable, "-m", "uv"]
# Any warning that a user would see is an error, and so is a deprecation of something that our own code calls.
STRICTLY = """
import warnings
warnings.simplefilter("error", UserWarning)
warnings.simplefilter("ignore", DeprecationWarning)
warnings.filterwarnings("error", module=r"(adbandit|consumer|policies|producer_sim)(\\.|$)")
"""
HELP = """
import typer.main, typer.testing, consumer.cli.main, producer_sim.cli
for app in (consumer.cli.main.app, producer_sim.cli.app):
    for command in ([], *([name] for name in typer.main.get_command(app).commands)):
        result = typer.testing.CliRunner().invoke(app, [*command, "--help"], catch_exceptions=False)
        assert result.exit_code == 0 and "Usage" in result.output, result.output
        print(*command)
"""
CHOOSE = """
import os, time, adbandit
names = ("bootstrap_servers", "app_id", "client", "impressions_topic", "clicks_topic")
settings = {name: os.environ[f"ADBANDIT_{name.upper()}"] for name in names}
with adbandit.Client(**settings) as client:
    deadline = time.monotonic() + 60
    while not (choice := client.choose("summer")) and time.monotonic() < deadline:
        time.sleep(0.1)
    print(choice.ad)
"""
REPORT = """
    client.click("summer", client.impression(choice))
"""
REGISTRY = """
import importlib, pkgutil, consumer
for module in pkgutil.walk_packages(consumer.__path__, "consumer."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)
from confluent_kafka.schema_registry import SchemaRegistryClient, avro, header_schema_id_serializer
from confluent_kafka.schema_registry import json_schema, protobuf
from confluent_kafka.serialization import SerializationContext
from google.protobuf.wrappers_pb2 import StringValue
registry = SchemaRegistryClient.new_client({"url": "mock://"})
conf = {"schema.id.serializer": header_schema_id_serializer}
schema = '{"title": "text", "type": "string"}'
for topic, value, write, read in (
    ("a", "summer", avro.AvroSerializer(registry, '"string"', conf=conf), avro.AvroDeserializer(registry)),
    ("j", "summer", json_schema.JSONSerializer(schema, registry, conf=conf), json_schema.JSONDeserializer(schema)),
    ("p", StringValue(value="summer"), protobuf.ProtobufSerializer(StringValue, registry, conf),
     protobuf.ProtobufDeserializer(StringValue)),
):
    context = SerializationContext(topic, "value", [])
    print(read(write(value, context), context) == value)
"""


def run(folder, *command, code=0, env=None):
    environment = {name: value for name, value in clean_environment().items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=folder, env=environment | (env or {}), capture_output=True, text=True)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + done.stderr


def new_environment(folder):
    run(folder, sys.executable, "-m", "venv", "--without-pip", "venv")
    return folder / "venv/bin"


@pytest.mark.slow
def test_from_a_wheel_without_the_simulator_and_from_git_with_it(tmp_path):
    if not (ROOT / ".git").exists():
        unavailable("this is not a git checkout")
    bin, pip = new_environment(tmp_path), [sys.executable, "-m", "pip"]
    pinned = ["--constraint", ROOT / "constraints.txt"]
    install = [*UV, "pip", "install", "--python", bin / "python", *pinned]
    run(tmp_path, *UV, "build", "--wheel", "--out-dir", tmp_path, ROOT)
    [wheel] = tmp_path.glob("*.whl")

    run(tmp_path, *install, wheel)
    assert "adbandit.journal" in run(tmp_path, bin / "adbandit", "topics")
    assert "Client" in run(
        tmp_path, bin / "python", "-c", "import adbandit, consumer.worker.service; print(adbandit.Client)"
    )
    assert "No module" in run(tmp_path, bin / "python", "-c", "import matplotlib", code=1)
    assert "`sim` extra" in run(tmp_path, bin / "adbandit-sim", "demo", code=1)
    assert "`web` extra" in run(tmp_path, bin / "adbandit", "serve", code=1)
    assert "`web` extra" in run(tmp_path, bin / "adbandit", "ui", code=1)
    drawing = "import consumer.pages.campaign as c; print(c.render('message.html', title='T', text='', back=None))"
    assert "<h1>T</h1>" in run(tmp_path, bin / "python", "-c", drawing)

    file = write_csv(tmp_path / "ads.csv", 100)
    with_pip = [*pip, "--python", bin / "python", "install", "--no-compile", *pinned]
    for installer, source in ((install, f"{wheel}[sim]"), (with_pip, f"adbandit[sim] @ git+{ROOT.as_uri()}")):
        run(tmp_path, *UV, "pip", "uninstall", "--python", bin / "python", "adbandit")
        run(tmp_path, *installer, source)
        assert "adbandit.journal" in run(tmp_path, bin / "adbandit", "topics")
        assert "Best ad" in run(tmp_path, bin / "adbandit-sim", "demo", file)


def test_the_client_declares_what_the_full_package_does():
    client = tomllib.loads((ROOT / "client/pyproject.toml").read_text())["project"]
    assert [client[key] for key in ("version", "requires-python")] == [PROJECT["version"], PROJECT["requires-python"]]
    assert set(client["dependencies"]) < set(PROJECT["dependencies"])
    assert client["optional-dependencies"].items() < PROJECT["optional-dependencies"].items()


@pytest.mark.slow
@pytest.mark.parametrize(
    "source", [ROOT / "client", f"adbandit-client @ git+{ROOT.as_uri()}#subdirectory=client"], ids=["clone", "git"]
)
def test_the_client_alone_is_small_and_serves(broker, tmp_path, source):
    if not (ROOT / ".git").exists():
        unavailable("this is not a git checkout")
    python = new_environment(tmp_path) / "python"
    pip = [sys.executable, "-m", "pip", "--python", python]
    run(tmp_path, *pip, "install", "--constraint", ROOT / "constraints.txt", source)
    [packages] = tmp_path.glob("venv/lib/*/site-packages")
    assert not {"numpy", "pydantic", "consumer", "policies"} & {each.name for each in packages.iterdir()}
    assert sum(file.stat().st_size for file in packages.rglob("*")) < 60_000_000

    with KafkaApp(broker, tmp_path) as app:
        app.apply()
        app.start()
        env = app.env | {"ADBANDIT_CLIENT": "kafka-python", "ADBANDIT_BOOTSTRAP_SERVERS": broker.address}
        assert run(tmp_path, python, "-c", STRICTLY + CHOOSE + REPORT, env=env | {"PYTHONPATH": ""}) in ("A\n", "B\n")
        app.wait_until_read(2)
        assert app.ledger() == {"counted": 2}


def install_minimums(folder, bin, *extras):
    """What the project names goes to its lower bound. The rest stays as constraints.txt pins it."""
    lines = PROJECT["dependencies"] + [line for extra in extras for line in PROJECT["optional-dependencies"][extra]]
    bounds = {}
    for wanted in map(Requirement, lines):
        [bounds[canonicalize_name(wanted.name)]] = (Version(s.version) for s in wanted.specifier if s.operator == ">=")
    pins = re.findall(r"^(\S+)(==.*)", (ROOT / "constraints.txt").read_text(), re.MULTILINE)
    free = {*bounds, "pydantic-core"}  # Pydantic pins its own core.
    (folder / "pins.txt").write_text("".join(f"{n}{v}\n" for n, v in pins if canonicalize_name(n) not in free))
    (folder / "lowest.txt").write_text("\n".join(lines))
    python = ["--python", bin / "python"]
    lowest = ["--resolution", "lowest-direct", "--only-binary", ":all:"]
    run(folder, *UV, "pip", "install", *python, *lowest, "--constraint", "pins.txt", "--requirement", "lowest.txt")
    if PROJECT["requires-python"] == ">={}.{}".format(*sys.version_info):  # A newer Python may lack their wheels.
        listed = json.loads(run(folder, *UV, "pip", "list", "--quiet", *python, "--format", "json"))
        installed = {canonicalize_name(each["name"]): Version(each["version"]) for each in listed}
        assert {name: installed[name] for name in bounds} == bounds


@pytest.mark.slow
def test_the_declared_minimum_versions_work(broker, tmp_path):
    assert set(PROJECT["optional-dependencies"]) == {"confluent", "registry", "sim", "web"}, (
        "install the new extra below"
    )
    bin = new_environment(tmp_path)
    install_minimums(tmp_path, bin, "sim", "confluent", "web")
    run(tmp_path, *UV, "pip", "install", "--python", bin / "python", "--no-deps", ROOT)
    python = [bin / "python", "-c"]
    adbandit = [*python, STRICTLY + "from consumer.cli.main import main; main()"]
    sim = [*python, STRICTLY + "from producer_sim.__main__ import main; main()"]

    assert {"run", "topics", "demo"} < set(run(tmp_path, *python, STRICTLY + HELP).split())
    file = write_csv(tmp_path / "ads.csv", 100)
    assert "from 100 impressions" in run(tmp_path, *sim, "replay", file, "--in-process")
    run(tmp_path, *sim, "compare", file, "--runs", "2", "--report", "report.html")
    assert "95% interval" in (tmp_path / "report.html").read_text()

    (tmp_path / "c.toml").write_text('[campaigns.summer]\nads = ["A", "B"]\n')
    for client in ("kafka-python", "confluent"):
        with KafkaApp(broker, tmp_path) as app, (tmp_path / "worker.log").open("w+") as log:
            env = app.env | {"ADBANDIT_CLIENT": client, "PYTHONPATH": ""}
            env["ADBANDIT_BOOTSTRAP_SERVERS"] = broker.address
            run(tmp_path, *adbandit, "apply", "c.toml", env=env)
            app.send([impression(1), impression(2, "B")], [click(1)])
            command = [*adbandit, "run", "--http-port", "0"]
            worker = subprocess.Popen(command, cwd=tmp_path, env=clean_environment() | env, stdout=log, stderr=log)
            try:
                assert run(tmp_path, *python, STRICTLY + CHOOSE, env=env) in ("A\n", "B\n")
                if client == "confluent":
                    server = ServeProcess(app, command=[*adbandit, "serve"], cwd=tmp_path).wait_until_ready()
                    assert server.evaluate("summer", eligible=["B"])[1]["value"] == "B"
                    assert server.metric("adbandit_serve_requests_total") == 1
                    assert server.stop() == 0
                    pages = ServeProcess(app, command=[*adbandit, "ui"], cwd=tmp_path).wait_until_ready()
                    assert pages.get("/campaigns/summer")[0] == 200
                app.wait_until_read(3)
                worker.terminate()
                assert worker.wait(30) == 0
            finally:
                worker.kill()
                print(output := (tmp_path / "worker.log").read_text())
            assert "Traceback" not in output
            status = json.loads(run(tmp_path, *adbandit, "status", "--json", env=env))
            assert status["ledger"]["counted"] == 3
            assert 'class="chart"' in run(tmp_path, *adbandit, "report", "summer", "--html", "-", env=env)

    install_minimums(tmp_path, bin, "registry")
    assert run(tmp_path, *python, STRICTLY + REGISTRY).split() == ["True"] * 3
