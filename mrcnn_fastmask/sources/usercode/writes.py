"""The names that a piece of code assigns to, or changes in place."""

from __future__ import annotations

import ast
import collections
import contextlib
import dis
import functools
import inspect
import linecache
import tokenize
from types import CodeType
from typing import Collection, Iterator, cast

_CHANGE_THEIR_OBJECT = """add append appendleft clear discard extend fill insert move_to_end pop popitem popleft put
remove setdefault sort update""".split()
_FILL_AN_ARGUMENT = ("copyto", "read", "read_direct", "readinto", "retrieve")


@functools.lru_cache(maxsize=1024)
def written_by(code: CodeType) -> frozenset[str]:
    """Attributes, globals and constant keys of dicts.

    A counter, or a list that is only appended to, is also listed with `+=` after it. Without the source, only what
    the code assigns to is known.
    """
    names = {
        step.argval
        for step in dis.get_instructions(code)
        if step.opname in ("STORE_ATTR", "STORE_GLOBAL")
        or (step.opname == "STORE_DEREF" and step.argval in code.co_freevars)
    }
    tree = tree_of(code)
    if tree is not None:
        names |= changed_in_place(tree, (*code.co_varnames, *code.co_cellvars))
        names |= {f"{name}+=" for name in _tallies(tree)}
    return frozenset(names)


def tree_of(code: CodeType) -> ast.AST | None:
    """None if its source is not to be had."""
    with contextlib.suppress(SyntaxError, tokenize.TokenError):
        # Not inspect.getsource, which wakes every lazy module in the process.
        source = "".join(inspect.getblock(linecache.getlines(code.co_filename)[code.co_firstlineno - 1 :]))
        return ast.parse(f"if True:\n{source}" if source[:1].isspace() else source) if source else None
    return None


def _tallies(tree: ast.AST) -> Iterator[str]:
    uses = collections.Counter(getattr(node, "attr", getattr(node, "id", "")) for node in ast.walk(tree))
    for node in ast.walk(tree):
        if isinstance(node, ast.AugAssign) and (
            not isinstance(node.target, ast.Subscript) or text_of(index_of(node.target))
        ):
            yield path_of(node.target)[-1]
        elif isinstance(node, ast.Attribute) and node.attr == "append" and not isinstance(node.value, ast.Subscript):
            yield from (name for name in path_of(node.value)[-1:] if uses[name] == 1)


def changed_in_place(tree: ast.AST, local_names: Collection[str] = ()) -> set[str]:
    """Every name on the way to what is changed: `self.memo["last"] = 1` gives memo and last. Aliases are followed."""
    aliases = {
        target.id: path_of(node.value)
        for node in ast.walk(tree)
        if isinstance(node, ast.Assign) and not isinstance(node.value, ast.Call)
        for target in node.targets
        if isinstance(target, ast.Name)
    }
    names: set[str] = set()
    for root, *rest in changed_paths(tree):
        for alias in ([root], aliases.get(root, [""])):
            names.update(alias[alias[0] in local_names :], rest)
    return names - {""}


def changed_paths(tree: ast.AST) -> Iterator[list[str]]:
    """The `path_of` each thing that the code changes in place."""
    for node in ast.walk(tree):
        if isinstance(node, (ast.Attribute, ast.Subscript)) and not isinstance(node.ctx, ast.Load):
            yield path_of(node)
        elif isinstance(node, ast.Call):
            *receiver, method = path_of(node.func)
            if method == "setattr" or (receiver and method in _CHANGE_THEIR_OBJECT):
                keys = map(text_of, node.args[: 2 if method == "setattr" else method == "setdefault"])
                yield [*(receiver or [""]), *keys, *(keyword.arg or "" for keyword in node.keywords)]
            yield from map(path_of, node.args if method in _FILL_AN_ARGUMENT else ())
            yield from (path_of(keyword.value) for keyword in node.keywords if keyword.arg in ("out", "dst"))


def path_of(node: ast.AST) -> list[str]:
    """`a.b["c"]` as `["a", "b", "c"]`. What has no name is "" at the start, and is left out later on."""
    if isinstance(node, ast.Attribute):
        return [*path_of(node.value), node.attr]
    if isinstance(node, ast.Subscript):
        return [*path_of(node.value), *filter(None, [text_of(index_of(node))])]
    return path_of(node.func) if isinstance(node, ast.Call) else [getattr(node, "id", "")]


def index_of(node: ast.Subscript) -> ast.AST:
    """What stands between the brackets."""
    return (
        cast(ast.AST, vars(node.slice)["value"]) if type(node.slice).__name__ == "Index" else node.slice
    )  # before 3.9


def text_of(node: ast.AST) -> str:
    """The value of a string literal, or else an empty one."""
    value = vars(node).get("s" if type(node).__name__ == "Str" else "value")  # Python 3.7 has Str for Constant
    return value if isinstance(value, str) else ""
