"""Runs a page of the manual from top to bottom, in the current folder, as a reader would.

- python: It is executed, with the names of the blocks before it.
- sh: Each line is a `fastmask` command that must exit with 0, or as its comment `# exits with 1` says.
- yaml: Each split must load and have no error. Without a `format`, the block is added to the demo's config.
- text: It must be in what the block before it printed. `...` stands for anything.

A block whose first line is a comment such as `# data.yaml` is saved under that name. Any other kind of block, or of
command, fails: a page cannot mark one as not to be run.
"""

import contextlib
import io
import re
import shlex
import textwrap
from pathlib import Path
from typing import NamedTuple

import yaml

import mrcnn_fastmask as fm
from mrcnn_fastmask.cli import main
from mrcnn_fastmask.cli.demo import write_demo
from mrcnn_fastmask.dataset.config import DataConfig

TOP = Path(__file__).parents[1]
PAGES = {path.name: path for path in [TOP / "README.md", *sorted(TOP.glob("docs/*.md"))]}
# The pages that need more than this package, and the tests that run them. test_manual.py runs all others.
ELSEWHERE = {
    **dict.fromkeys(
        ["README.md", "first-model.md", "training.md", "predictions.md", "large.md", "validation.md"],
        "matterport/test_host_manual.py",
    ),
    **dict.fromkeys(["labelling-loop.md", "torchvision.md"], "pytorch/test_torch_guide.py"),
    "tfdata.md": "tfdata/test_tfdata.py",
    "reference.md": "test_docstrings.py",
}
FENCE = re.compile(r"(?ms)^( *)(```+|~~~+)([^\n]*)\n(.*?)^ *\2$")
RUN_BY_CI = re.compile(r"python3 -m venv .*(pytest|fastmask demo)$")  # .ci/run takes these two from the README


class Block(NamedTuple):
    page: str
    line: int
    kind: str
    code: str


def blocks(page):
    text = PAGES[page].read_text("utf-8")
    return [
        Block(page, text.count("\n", 0, found.start()) + 1, found[3].strip(), textwrap.dedent(found[4]))
        for found in FENCE.finditer(text)
    ]


def demo_names():
    """What the topic pages take as given: the demo's data, a `data.yaml` of it, and its two splits."""
    Path("data.yaml").write_text(Path(write_demo("fastmask-demo")).read_text() + "root: fastmask-demo\n")
    return {"fm": fm, "train": fm.load_dataset("data.yaml", "train"), "val": fm.load_dataset("data.yaml", "val")}


def run(page, names=None, shorter=None):
    """Returns the names that the page ends with. `shorter` maps patterns in its Python to what trains for less long."""
    names, printed, unused = {"__name__": "__manual__", **(names or {})}, "", set(shorter or ())
    for block in blocks(page):
        code = block.code
        for pattern, replacement in (shorter or {}).items():
            code, count = re.subn(pattern, replacement, code)
            unused -= {pattern} if count else set()
        try:
            printed = _run_block(block._replace(code=code), names, printed)
        except (Exception, SystemExit) as error:
            raise AssertionError(f"{page}:{block.line}: This {block.kind} block fails:\n{code}") from error
    assert not unused, f"{page} no longer has {unused}"
    return names


def _run_block(block, names, printed_before):
    """Returns what it printed."""
    file_name = re.match(r"# (\S+\.(?:py|yaml))\n", block.code)
    if file_name:
        Path(file_name[1]).write_text(block.code, "utf-8")
    output = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
        if block.kind == "python":
            exec(compile("\n" * block.line + block.code, str(PAGES[block.page]), "exec"), names)
        elif block.kind == "sh":
            for line in filter(None, block.code.replace("\\\n", "").splitlines()):
                if not (block.page == "README.md" and RUN_BY_CI.match(line)):
                    _run_command(line, output)
        elif block.kind == "yaml":
            _load_config(file_name[1] if file_name else _whole_config(block.code))
        elif block.kind == "text":
            pattern = ".*".join(re.escape(" ".join(part.split())) for part in block.code.split("..."))
            assert re.search(pattern, " ".join(printed_before.split())), f"It printed:\n{printed_before}"
        else:
            raise AssertionError("Only python, sh, yaml and text blocks can be run.")
    return output.buffer.getvalue().decode()


def _run_command(line, output):
    program, *arguments = shlex.split(line, comments=True)
    assert program == "fastmask", f"Only fastmask's commands can be run, and not: {line}"
    expected = re.search(r"# exits with (\d)", line)
    assert main(arguments) == (int(expected[1]) if expected else 0), output.buffer.getvalue().decode()


def _whole_config(code):
    if "format:" not in code:
        demo = {**yaml.safe_load(Path(write_demo("fastmask-demo")).read_text()), "root": "fastmask-demo"}
        code = yaml.safe_dump({**demo, **yaml.safe_load(code)}, sort_keys=False)
    Path("example.yaml").write_text(code, "utf-8")
    return "example.yaml"


def _load_config(path):
    for split in DataConfig(path).splits:
        report = fm.load_dataset(path, split).validate(backend="numpy", sizes_only=True)
        assert report.ok, str(report)
