import json
from pathlib import Path

import pytest
from typer import Typer
from typer.main import get_command
from typer.testing import CliRunner

from adbandit._errors import AdbanditError
from consumer.cli.flags import ConnectionFlags, JsonFlag, connection_flags
from consumer.cli.main import app
from consumer.config.files import write_bytes
from tests.support.rigs import MemoryApp, click, impression

FLAGS = ["--bootstrap-servers", "--app-id", "--client", "--config"]


@pytest.mark.parametrize("name", get_command(app).commands)
def test_every_command_takes_the_connection_flags(name):
    own = [parameter.opts[0] for parameter in get_command(app).commands[name].params]
    expected = [flag for flag in FLAGS if (name, flag) != ("topics", "--client")]
    assert [flag for flag in own if flag in FLAGS] == expected


def test_the_flags_reach_the_settings_and_outrank_the_file(tmp_path):
    own, seen = Typer(), []

    @own.command()
    @connection_flags()
    def show(name: str, connection: ConnectionFlags, as_json: JsonFlag = False):
        settings = connection.settings()
        seen.extend([name, as_json, settings.bootstrap_servers, settings.app_id, settings.client])

    (file := tmp_path / "settings.toml").write_text('app_id = "filed"\nbootstrap_servers = "filed:1"\n')
    flags = ["--app-id", "typed", "--client", "confluent", "--json"]
    CliRunner().invoke(own, ["summer", *flags], env={"ADBANDIT_CONFIG": str(file)}, catch_exceptions=False)
    assert seen == ["summer", True, "filed:1", "typed", "confluent"]


@pytest.mark.parametrize(
    "words",
    [["report", "X", "--html", "--csv"], ["status", "--app-id", "--json"], ["import", "f", "--campaign", "--x"]],
)
def test_a_flag_is_not_taken_for_the_value_of_the_one_before(words):
    result = CliRunner().invoke(app, words)
    assert (result.exit_code, "needs a value" in result.output) == (2, True)


def test_a_dash_is_never_the_name_of_a_file(memory, monkeypatch, tmp_path):
    monkeypatch.setattr("consumer.cli.flags.connect", lambda connection: memory.cluster)
    monkeypatch.chdir(tmp_path)
    memory.apply()
    memory.feed([impression(1)])
    exported = CliRunner().invoke(app, ["export", "-"], catch_exceptions=False).stdout
    assert not json.loads(CliRunner().invoke(app, ["export", "--without-ids"]).stdout)["ids"]
    assert not list(tmp_path.iterdir())
    (tmp_path / "backup.json").write_text(exported)
    CliRunner().invoke(app, ["import", "backup.json", "--app-id", "new"], catch_exceptions=False)
    new = MemoryApp(memory.cluster, app_id="new")
    new.feed(clicks=[click(1)])
    assert new.counts()["A"] == (1, 1)
    with pytest.raises(AdbanditError, match="cannot be written to standard output"):
        write_bytes(Path("-"), b"a chart")
