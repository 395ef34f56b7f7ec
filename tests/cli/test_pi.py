import json
import subprocess
import sys

import pytest

from spinguard import Config, Settings
from spinguard.cli import main


@pytest.fixture
def folder(tmp_path, monkeypatch):
    folder = tmp_path / "Pi's földer"
    monkeypatch.setenv("PI_CODING_AGENT_DIR", str(folder))
    return folder


def test_the_installed_script_names_a_python_that_answers_it(folder):
    assert main(["pi", "install"]) == 0
    lines = (folder / "extensions" / "spinguard.js").read_text(encoding="utf-8").splitlines()
    installed = json.loads(next(line for line in lines if line.startswith("const INSTALLED"))[18:-1])
    assert installed["python"] == sys.executable
    start = json.dumps({"event": "start", "folder": str(folder), "script": installed["script"]})
    command = [installed["python"], "-m", "spinguard.integrations.pi"]
    child = subprocess.run(command, input=start + "\n", capture_output=True, text=True, check=True)
    assert json.loads(child.stdout) == {"status": "guard:on"}
    assert [path.name for path in folder.iterdir()] == ["extensions"]


def test_installing_again_or_removing_keeps_the_settings(folder):
    assert main(["pi", "install", "--preset", "pi-no-spin"]) == 0
    assert main(["pi", "install"]) == main(["pi", "uninstall"]) == main(["pi", "uninstall"]) == 0
    assert Settings.load(folder / "spinguard.json") == Settings.preset("pi-no-spin")
    assert list((folder / "extensions").iterdir()) == []


def test_a_flag_changes_the_saved_settings_and_keeps_a_copy(folder):
    saved = Settings(Config(max_unit=99), enabled=False)
    saved.save(folder / "spinguard.json")
    assert main(["pi", "install", "--sensitivity", "low"]) == 0
    assert Settings.load(folder / "spinguard.json") == saved.replace(config=Config(max_unit=99, sensitivity="low"))
    assert Settings.load(folder / "spinguard.json.bak") == saved


@pytest.mark.parametrize("action", ["install", "uninstall"])
def test_a_script_of_another_is_left_alone(folder, capsys, action):
    script = folder / "extensions" / "spinguard.js"
    script.parent.mkdir(parents=True)
    script.write_text("// Mine.")
    assert main(["pi", action]) == 2
    assert "was not written by spinguard" in capsys.readouterr().err
    assert script.read_text() == "// Mine."


def test_bad_settings_install_nothing(folder, capsys):
    assert main(["pi", "install", "--sensitivity", "extreme"]) == 2
    assert "sensitivity" in capsys.readouterr().err
    assert not folder.exists()
