"""Write docs/reference.md from the docstrings of the public names, and from the command's parser.

    python tools/write_reference.py [FILE]

Run it after a change to either. It needs neither TensorFlow nor torch.
"""

from __future__ import annotations

import argparse
import inspect
import re
import sys
import textwrap
from pathlib import Path
from typing import Iterator
from unittest import mock

import mrcnn_fastmask as fm
from mrcnn_fastmask import cli

INTRODUCTION = """\
<!-- Written by tools/write_reference.py. Change the docstrings, and run it again. -->
<!-- fmt: off -->

# Reference

Every public name and command. [Terms](terms.md) explains *host*, *prepared dataset*, *crowd* and other words. The
examples follow `fastmask demo`, `import mrcnn_fastmask as fm`, `from mrcnn_fastmask import pytorch` and
`import numpy as np`. In them, `val` is the demo's validation split, `config` and `model` are the host's, and
`old_train` is a dataset of your own.
"""
GROUPS = {
    "Datasets": "load_dataset FastMaskDataset Instances cached one_hot",
    "Tiles, folds and subsets": "tiled stitch folds subset",
    "Checking data": "Report Finding compare count_pixels",
    "Training": "accelerate Batches Warp normalize",
    "torchvision": "pytorch.loader pytorch.as_dataset pytorch.CompactMasks",
    "Predictions": "predict unlabelled evaluate Scores ap_callback save Saved",
    "tf.data and TFRecords": "tfdata.as_dataset tfdata.write_tfrecords tfdata.Exported tfdata.read_tfrecords",
    "Errors": "FastMaskError ConfigError DataError",
}
# Users get these from a call, and do not make them.
RESULTS = "Instances Report Finding Scores Saved tfdata.Exported pytorch.CompactMasks".split()
# Members that serve the package's other modules.
LEFT_OUT = "default_workers for_shard from_patches layout patches".split()
# Stand-ins take their place, so that the page is the same with and without them.
TORCH_MODULES = """torch torchvision torchvision.tv_tensors torchvision.models.detection
torchvision.models.detection.transform""".split()


def public_objects() -> dict[str, object]:
    """By the name under which users import each."""
    found = {name: getattr(fm, name) for name in fm.__all__}
    found.update({f"tfdata.{name}": getattr(fm.tfdata, name) for name in fm.tfdata.__all__})
    with mock.patch.dict(sys.modules, {name: mock.MagicMock(__spec__=name) for name in TORCH_MODULES}):
        found.update({f"pytorch.{name}": getattr(fm.pytorch, name) for name in fm.pytorch.__all__})
    return found


def call_of(name: str, function: object) -> str:
    """Without annotations, which name private types; the docstrings give shapes and dtypes."""
    parameters = inspect.signature(function).parameters.values()
    plain = [one.replace(annotation=one.empty) for one in parameters if one.name != "self"]
    return name + str(inspect.Signature(plain)).replace("'", '"').replace(repr(1 / 255), "1/255")


def prose(text: str) -> str:
    """On one line, with links to the pages that it names."""
    return re.sub(r"docs/([\w-]+\.md)", r"[\1](\1)", " ".join(text.split()))


def paragraphs_of(documented: object) -> Iterator[str]:
    """A docstring in Google's style, as Markdown."""
    for part in re.split(r"\n\n(?=\S)", inspect.getdoc(documented)):
        title, _, body = part.partition(":\n")
        body = textwrap.dedent(body)
        if title == "Example":
            yield "```pycon\n" + re.sub(r" +# doctest:.*", "", body) + "\n```"
        elif title in ("Args", "Attributes", "Raises"):
            yield "**Arguments**" if title == "Args" else f"**{title}**"
            entries = (entry.partition(": ") for entry in re.split(r"\n(?=\S)", body))
            yield "\n".join(f"- `{'`, `'.join(names.split(', '))}`: {prose(text)}" for names, _, text in entries)
        elif title == "Returns":
            yield f"**Returns:** {prose(body)}"
        else:
            yield prose(part)


def members_of(kind: type) -> Iterator[tuple[str, object]]:
    """The call, or for a property the name, of each that this package defines."""
    for name, member in inspect.getmembers(kind):
        function = member.fget if isinstance(member, property) else member
        is_ours = inspect.isroutine(function) and (getattr(function, "__module__", "") or "").startswith(fm.__name__)
        if is_ours and not name.startswith("_") and name not in LEFT_OUT:
            yield name if isinstance(member, property) else call_of(name, member), member


def section_of(name: str, public: object) -> Iterator[str]:
    yield f"### `{name}`"
    is_class = inspect.isclass(public)
    if name not in RESULTS and not (is_class and issubclass(public, Exception)):
        yield f"`{call_of(name if '.' in name else f'fm.{name}', public)}`"
    yield from paragraphs_of(public)
    members = list(members_of(public)) if is_class else []
    brief = {call: inspect.getdoc(member) for call, member in members if "\n\n" not in inspect.getdoc(member)}
    if brief:
        yield "**Members**"
        yield "\n".join(f"- `{call}`: {prose(text)}" for call, text in brief.items())
    for call, member in members:
        if call not in brief:
            yield f"#### `{name}.{call}`"
            yield from paragraphs_of(member)


def commands() -> Iterator[str]:
    """From the parser's own actions, since the layout of `--help` changes with Python and with the terminal."""
    yield "## Commands"
    yield prose(cli.__doc__) + " `python -m mrcnn_fastmask` is the same command."
    (subparsers,) = (action for action in cli._parser()._actions if isinstance(action, argparse._SubParsersAction))
    for name, parser in subparsers.choices.items():
        usage, rows = [], []
        for action in sorted(parser._actions[1:], key=lambda action: bool(action.option_strings)):  # [0] is --help
            value = "|".join(action.choices) if action.choices else action.metavar or action.dest.upper()
            words = " ".join(filter(None, [", ".join(action.option_strings), "" if action.nargs == 0 else value]))
            if action.required or not action.option_strings:
                usage.append({"?": f"[{words}]", "+": f"{words}..."}.get(action.nargs, words))
            if action.help or action.option_strings:
                rows.append(f"- `{words}`" + (f": {action.help % vars(action)}" if action.help else ""))
        yield f"### `fastmask {name}`"
        yield f"`fastmask {name} {' '.join(usage)} [options]`"
        yield parser.description
        yield "\n".join(rows)


def page() -> str:
    objects, groups = public_objects(), {title: names.split() for title, names in GROUPS.items()}
    differing = objects.keys() ^ {name for names in groups.values() for name in names}
    if differing:
        sys.exit(f"GROUPS in {__file__} and the public names differ in: {', '.join(sorted(differing))}")
    contents = ["| Topic | Names |", "| --- | --- |"]
    for title, names in groups.items():
        links = (f"[`{name}`](#{name.lower().replace('.', '')})" for name in names)
        contents.append(f"| {title} | {', '.join(links)} |")
    parts = [INTRODUCTION.strip(), "\n".join([*contents, "| Commands | [`fastmask`](#commands) |"])]
    for title, names in groups.items():
        parts += [f"## {title}", *(part for name in names for part in section_of(name, objects[name]))]
    return "\n\n".join([*parts, *commands()]) + "\n"


if __name__ == "__main__":
    Path(sys.argv[1] if sys.argv[1:] else Path(__file__).parents[1] / "docs/reference.md").write_bytes(page().encode())
