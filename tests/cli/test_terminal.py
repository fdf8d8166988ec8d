"""What a command shows, and what it leaves behind when its reader goes away or it is told to stop."""

import io
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from helpers import add_labelled, label_config, one_image

import mrcnn_fastmask as fm
from mrcnn_fastmask.cli import main
from mrcnn_fastmask.core import log
from mrcnn_fastmask.runtime import progress

posix_only = pytest.mark.skipif(os.name != "posix", reason="signals, pipes and names are POSIX's")
ESCAPE = "\x1b[2J"


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "wait", "is_shown"), [(Terminal, 0, True), (Terminal, 60, False), (io.StringIO, 0, False)]
)
def test_progress_needs_a_terminal_and_work_that_lasts(monkeypatch, stream, wait, is_shown):
    monkeypatch.setattr(sys, "stderr", stream())
    monkeypatch.setattr(progress, "_SHOWN_AFTER_SECONDS", wait)
    assert len(list(progress.good_results(str, range(5), 0, "Working", []))) == 5
    assert ("5/5" in sys.stderr.getvalue()) if is_shown else sys.stderr.getvalue() == ""


def test_errors_and_logs_spell_out_escape_codes(caplog):
    finding = fm.Finding("error", "missing-file", f"a{ESCAPE}猫.png", "Gone.")
    log.warning("%s is 100%% gone", finding.path)
    for text in (str(finding), str(fm.DataError(finding)), str(fm.ConfigError(finding.path)), caplog.messages[0]):
        assert text.startswith("a\\x1b[2J猫.png")
    assert ESCAPE in finding.path


@posix_only
@pytest.mark.parametrize("command", ["validate", "precache", "export", "init"])
def test_commands_print_no_escape_code(tmp_path, capsys, command):
    folder = tmp_path / f"set{ESCAPE}"
    add_labelled(folder, f"a{ESCAPE}", lines=["_background_", "cat", f"cow{ESCAPE}"])
    arguments = {"init": [folder], "export": [label_config(folder), tmp_path / "out"]}
    main([command, *map(str, arguments.get(command, [label_config(folder)]))])
    shown = "".join(capsys.readouterr())
    assert "[2J" in shown
    assert "\x1b" not in shown


@posix_only
def test_counts_name_their_files_exactly_unless_a_terminal_shows_them(tmp_path, monkeypatch):
    path = str(tmp_path / f"a{ESCAPE}.npy")
    np.save(path, np.ones((1, 2, 2), np.uint8))
    for stream in (Terminal, io.StringIO):
        monkeypatch.setattr(sys, "stdout", stream())
        assert main(["count", path, "--backend", "numpy"]) == 0
        assert (path in sys.stdout.getvalue()) == (stream is io.StringIO)


@posix_only
def test_page_is_written_though_nobody_reads_the_output(tmp_path):
    one_image(tmp_path)
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "mrcnn_fastmask", "validate", "dataset.yaml", "--html", "page.html", "--jobs", "1"]
    done = subprocess.run(command, cwd=tmp_path, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"Wrote page.html\n")
    assert "</html>" in (tmp_path / "page.html").read_text(encoding="utf-8")


# It signals itself once its first file is being written.
STOPPED = """
import builtins, os, sys
from mrcnn_fastmask.cli import main

def open_and_stop(path, mode="r", *args, real=open, **kwargs):
    if "x" in mode and os.sep + "out" in os.path.abspath(path) and not stops:
        stops.append(real(path, mode, *args, **kwargs).close())
        os.kill(os.getpid(), int(sys.argv[1]))
        mode = "wb"
    return real(path, mode, *args, **kwargs)

stops, builtins.open = [], open_and_stop
sys.exit(main(sys.argv[2:]))
"""


@posix_only
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("SIGTERM", "convert dataset.yaml out/set --to coco"),
        ("SIGTERM", "export dataset.yaml out"),
        ("SIGHUP", "validate dataset.yaml --html out/page.html"),
    ],
)
def test_signal_leaves_nothing_behind(tmp_path, name, arguments):
    one_image(tmp_path)
    (tmp_path / "out").mkdir()
    number = int(getattr(signal, name))
    command = [sys.executable, "-c", STOPPED, str(number), *arguments.split(), "--jobs", "1"]

    def as_in_a_shell():
        signal.signal(number, signal.SIG_DFL)

    done = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False, preexec_fn=as_in_a_shell)
    assert (done.returncode, b"Stopped" in done.stderr) == (128 + number, True)
    assert list((tmp_path / "out").iterdir()) == []
