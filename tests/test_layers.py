"""Imports go one way: between the rooms down this list, and within a room never in a circle."""

import ast
from pathlib import Path

import mrcnn_fastmask

ROOMS = """cli dataset validation evaluation saving tfdata pages pytorch matterport sources counting transforms
formats cache io runtime core""".split()
TOP = Path(mrcnn_fastmask.__file__).parent
MODULES = {path.relative_to(TOP).with_suffix("").parts: path for path in TOP.glob("*/**/*.py")}


def imported_by(module):
    for node in ast.walk(ast.parse(MODULES[module].read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = (*module[: -node.level], *filter(None, (node.module or "").split(".")))
            for alias in node.names:
                choices = [(*base, alias.name), (*base, alias.name, "__init__"), base, (*base, "__init__")]
                yield from [choice for choice in choices if choice in MODULES][:1]


def test_rooms_import_only_those_below():
    pairs = [(module, other) for module in MODULES for other in imported_by(module)]
    assert len(pairs) > 300
    assert [(module, other) for module, other in pairs if ROOMS.index(other[0]) < ROOMS.index(module[0])] == []


def test_no_modules_import_each_other():
    left = {module: set(imported_by(module)) for module in MODULES}
    for _ in MODULES:
        left = {module: others for module, others in left.items() if others & left.keys()}
    assert not left
