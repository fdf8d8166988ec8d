import json
import subprocess
import sys

import pytest
from helpers import add_labelled, label_config, one_image, run_script, write

from mrcnn_fastmask.cli import main


@pytest.fixture
def fastmask(capsys):
    def call(*args):
        return (main([str(arg) for arg in args]), *capsys.readouterr())

    return call


def test_demo_runs_twice_and_spares_other_folders(tmp_path, fastmask):
    assert "45 rendered, 0 reused" in fastmask("demo", tmp_path / "demo")[1]
    status, out, err = fastmask("demo", tmp_path / "demo")
    assert (status, "0 rendered, 45 reused" in out, "[val]" in out, err) == (0, True, True, "")
    assert fastmask("demo", tmp_path)[0] == 2
    assert [path.name for path in tmp_path.iterdir()] == ["demo"]


@pytest.mark.parametrize("command", ["precache", "validate"])
def test_exit_status(tmp_path, fastmask, command):
    one_image(tmp_path)
    config = tmp_path / "dataset.yaml"
    assert fastmask(command, config, "--jobs", 1)[0] == 0
    assert fastmask(command, config, "--split", "nope")[0] == fastmask(command, tmp_path / "nope.yaml")[0] == 2
    assert fastmask(command, config, "--jobs", 0)[0] == 2
    write(tmp_path / "names/a.txt", "_background_\ncat\ncow")
    status, out, _ = fastmask(command, config)
    assert (status, "error unknown-label" in out, "Fix: " in out) == (1, True, True)


def test_json_covers_every_split_even_one_that_cannot_be_registered(tmp_path, fastmask):
    add_labelled(tmp_path, "a", lines=["_background_", "cat", "dog", "猫"])
    write(tmp_path / "val.txt", "gone")
    config = label_config(tmp_path, splits={"train": {}, "val": {"list": "val.txt"}})
    status, out, _ = fastmask("validate", config, "--json")
    result = json.loads(out)
    assert (status, result["ok"], result["splits"]["train"]["instances"]) == (1, False, 2)
    found = {(item["split"], item["severity"], item["code"]) for item in result["findings"]}
    assert found == {("train", "warning", "empty-instance"), ("val", "error", "unknown-list-entry")}
    assert all(item["path"] and item["fix"] in item["message"] for item in result["findings"])


def test_cache_commands(tmp_path, fastmask):
    one_image(tmp_path)
    mine = ("--cache-dir", tmp_path / "mine")
    assert "holds 0 files" in fastmask("cache", "info", *mine)[1]
    fastmask("precache", tmp_path / "dataset.yaml", *mine)
    assert "holds 1 file" in fastmask("cache", "prune", *mine)[1]
    assert fastmask("cache", "clear", "--max-gb", 1, *mine)[0] == 2
    assert "Deleted 1 file" in fastmask("cache", "clear", *mine)[1]


def test_module_runs_as_the_command():
    done = subprocess.run([sys.executable, "-m", "mrcnn_fastmask"], capture_output=True, text=True)
    assert (done.returncode, "usage: fastmask" in done.stderr) == (2, True)


def test_help_loads_no_library(tmp_path):
    code = """
        import contextlib, sys
        from mrcnn_fastmask.cli import main
        with contextlib.suppress(SystemExit):
            main(["--help"])
        print("numpy" in sys.modules)
    """
    assert run_script(tmp_path, code).endswith("False")
