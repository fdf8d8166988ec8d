"""The statements of a script that one of its names depends on, found from the last line upward."""

from __future__ import annotations

import ast
import copy
from typing import Iterable, Sequence

from ..core import ConfigError, did_you_mean
from .statements import DEFINITIONS, JUMP, SETUP, Script, bound_by, read_by

FIX = "Mend it, or copy the attributes into a `trainer:` block of the config."


class Slice:
    """Loops and branches keep only those of their statements that are needed.

    Attributes:
        statements: What to run.
        lines_in_doubt: Lines left out although they hand the object to a call, or change it under a `__main__` guard.

    Raises:
        ConfigError: The script has no such name, or it depends on training or on removing files.
    """

    def __init__(self, tree: ast.Module, name: str, path: str) -> None:
        self._script, self._name, self._path = Script(tree), name, path
        self._always = {"*"}  # and the globals that the needed functions read, whenever those are called
        self._kept: set[ast.AST] = set()
        known = None
        while known != self._always:
            known = set(self._always)
            self.statements = self._needed(tree.body, {name})
        if not {name, "*"} & {bound for statement in self.statements for bound in bound_by(statement)}:
            defined = set(bound_by(tree))
            hint = " Move it out of `if __name__ == '__main__'`." if name in defined else did_you_mean(name, defined)
            raise ConfigError(f"{path}: It defines no {name!r}.{hint}")
        left_out = (node for node in self._script.simple_statements if node not in self._kept)
        self.lines_in_doubt = [
            node.lineno
            for node, effects in ((node, self._script.effects(node)) for node in left_out)
            if (isinstance(node, ast.Expr) and name in effects.may_change)
            or name in effects.changes - set(bound_by(node))
        ]

    def _needed(self, block: Sequence[ast.stmt], wanted: set[str]) -> list[ast.stmt]:
        """`wanted` holds the names that are read after the block, and is left with those that are read before it."""
        kept: list[ast.stmt] = []
        for node in reversed(block):
            if isinstance(node, ast.If) and "__main__" in ast.dump(node.test):
                kept[:0] = self._needed(node.orelse, wanted)
            elif isinstance(node, (ast.If, ast.For, ast.While, ast.With)):
                kept[:0] = self._compound(node, wanted)
            elif self._is_needed(node, wanted):
                is_assignment = isinstance(node, (ast.Assign, *DEFINITIONS))
                self._keep(node, wanted, bound_by(node) if is_assignment else ())
                kept.insert(0, node)
        return kept

    def _compound(self, node: ast.If | ast.For | ast.While | ast.With, wanted: set[str]) -> list[ast.stmt]:
        head, is_loop = copy.copy(node), isinstance(node, (ast.For, ast.While))
        blocks = [field for field in ("body", "orelse") if getattr(node, field, None)]
        vars(head).update({field: [] for field in blocks})
        inside, known, kept = wanted - {JUMP} if is_loop else set(wanted), None, {}
        while known != inside:  # a loop's end comes before its start
            known = set(inside)
            for field in blocks:
                before = set(known if is_loop else wanted)
                kept[field] = self._needed(getattr(node, field), before)
                inside |= before
            if not any(kept.values()) and not self._is_needed(head, wanted):
                return []
            inside |= {JUMP, *read_by(head)[0]} if is_loop else set()
        given = {*bound_by(head), *[JUMP] * is_loop} - wanted
        wanted |= inside
        self._keep(head, wanted, given)
        vars(head).update({field: kept[field] or [ast.copy_location(ast.Pass(), node)] for field in blocks})
        return [head]

    def _is_needed(self, node: ast.stmt, wanted: set[str]) -> bool:
        effects, wanted = self._script.effects(node), wanted | self._always
        return bool(wanted & effects.changes or (wanted - self._script.classes - {self._name}) & effects.may_change)

    def _keep(self, node: ast.stmt, wanted: set[str], given: Iterable[str]) -> None:
        harm = self._script.effects(node).harm
        if harm:
            raise ConfigError(f"{self._path}: {self._name} depends on line {node.lineno}, which would {harm}. {FIX}")
        now, later = read_by(node)
        wanted.difference_update(given)
        wanted.update(now, [SETUP])
        self._always |= later
        self._kept.add(node)
