"""`--trainer FILE.py:CLASS`: a `Config` out of a training script, without the training.

Tutorials' scripts have no `__main__` guard. So only the statements that the class depends on are run.
"""

from __future__ import annotations

import ast
import contextlib
import os
import sys
from typing import Iterator, Mapping, Sequence

from ..core import ConfigError, did_you_mean
from ..sources.usercode.writes import changed_in_place, path_of

_TRAINING_CALLS = {"train", "fit", "fit_generator"}
_SETUP, _TRAINING = "<the import path or the environment>", "<a model>"  # two more things that a statement may change
_FIX = "Mend it, or copy the attributes into a `trainer:` block of the config."
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def load_config(spec: str) -> object:
    """The object of that name, or an instance of the class."""
    path, _, name = spec.rpartition(":")
    if not os.path.isfile(path):
        raise ConfigError(f"--trainer {spec}: Give an existing file and a class in it, as in train.py:MyConfig.")
    names: dict[str, object] = {"__name__": "<trainer>", "__file__": path}
    with contextlib.ExitStack() as stack:
        stack.enter_context(contextlib.redirect_stdout(sys.stderr))  # scripts print as they load
        stack.callback(sys.path.__setitem__, slice(None), list(sys.path))
        stack.callback(os.chdir, os.getcwd())
        sys.path[:0] = [os.path.dirname(os.path.abspath(path)), os.getcwd()]  # as when it is run as a script
        try:
            script = ast.parse(stack.enter_context(open(path, "rb")).read(), path)
            defined = {bound for statement in script.body for bound in _bound(statement)}
            script.body = _needed(script.body, name, path)
            exec(compile(script, path, "exec", dont_inherit=True), names)
            if name not in names:
                raise ConfigError(f"{path}: It defines no {name!r}.{did_you_mean(name, defined - {name})}")
            found = names[name]
            return found() if isinstance(found, type) else found
        except ConfigError:
            raise
        except (Exception, SystemExit) as error:
            raise ConfigError(f"{path}: It raised {type(error).__name__}: {error}. {_FIX}") from error


def _needed(statements: Sequence[ast.stmt], name: str, path: str) -> list[ast.stmt]:
    """Those that bind or change the name, or a name that another such statement reads."""
    statements = [s for s in statements if not (isinstance(s, ast.If) and "__main__" in ast.dump(s.test))]
    functions = {s.name: s for s in statements if isinstance(s, ast.FunctionDef)}
    modules = {bound for s in statements if isinstance(s, (ast.Import, ast.ImportFrom)) for bound in _bound(s)}
    last = max((s.lineno for s in statements if name in _bound(s)), default=sys.maxsize)
    wanted, left = {name, "*", _SETUP}, {s: _changed(s, functions, modules, s.lineno < last) for s in statements}
    while any(wanted & changed for changed in left.values()):
        statement = next(statement for statement, changed in left.items() if wanted & changed)
        if _TRAINING in left.pop(statement):
            raise ConfigError(f"{path}: {name} depends on line {statement.lineno}, which would start training. {_FIX}")
        wanted |= {node.id for node in ast.walk(statement) if isinstance(node, ast.Name) and node.id != "self"}
    return [statement for statement in statements if statement not in left]


def _changed(
    statement: ast.stmt, functions: Mapping[str, ast.FunctionDef], modules: set[str], is_early: bool
) -> set[str]:
    """The names that running a statement may change. Above the class, that includes what it calls a method of."""
    changed = set(_bound(statement))
    todo: list[ast.AST] = [] if isinstance(statement, _DEFINITIONS) else [statement]
    for node in todo:  # it grows by the script's own functions as they are called
        changed |= changed_in_place(node)
        for inner in ast.walk(node):
            changed.update(inner.names if isinstance(inner, ast.Global) else ())
            root, *rest = path_of(inner.func) if isinstance(inner, ast.Call) else [""]
            todo += [functions[root]] if root in functions and functions[root] not in todo else []
            if _TRAINING_CALLS.intersection(rest[-1:]):
                changed.add(_TRAINING)
            elif is_early and isinstance(inner, ast.Call):
                arguments = [path_of(argument)[0] for argument in inner.args] if root in functions else []
                changed.update({root if rest else "", *arguments} - modules)
                changed.update(rest[-1:] if root == "os" else ())
    return changed | {_SETUP} if is_early and changed & {"sys", "environ", "chdir"} else changed


def _bound(node: ast.AST) -> Iterator[str]:
    if isinstance(node, (*_DEFINITIONS, ast.alias)):
        yield getattr(node, "asname", None) or node.name.partition(".")[0]
    elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
        yield node.id
    elif not isinstance(node, ast.comprehension):
        for child in ast.iter_child_nodes(node):
            yield from _bound(child)
