"""Whether a user's code depends on where an image stands among the others, as far as its text tells."""

from __future__ import annotations

import ast
import inspect
from types import FunctionType
from typing import Iterator

from .digest import PACKAGE
from .writes import index_of, path_of, tree_of

# What `prepare()` derives from the list of images.
OF_ALL_IMAGES = frozenset({"num_images", "image_ids", "_image_ids", "image_from_source_map"})
_LOADERS = ("load_image", "load_mask", "render_mask")
_REPORTS = ("print", "debug", "info", "warning", "warn", "error")


def goes_by_id(dataset: object) -> bool:
    """False if the id only ever finds the image's own entry, and not a seed, a file name or a row of a table."""
    todo: list[tuple[str, int | str]] = [(name, 1) for name in _LOADERS]  # methods, and which parameter is the id
    for name, parameter in todo:
        if name in vars(dataset):
            return True
        for method in _methods(dataset, name):
            if not isinstance(method, FunctionType):
                return True
            tree, parameters = tree_of(method.__code__), method.__code__.co_varnames[: method.__code__.co_argcount]
            own = parameter if isinstance(parameter, str) else "".join(parameters[parameter : parameter + 1])
            if tree is None or own not in parameters or _uses(tree, own, parameters[0], todo):
                return True
    return False


def _uses(tree: ast.AST, name: str, self_name: str, todo: list[tuple[str, int | str]]) -> bool:
    """Whether the function does more with it than to index `image_info`, report it, or pass it to a method."""
    harmless: set[ast.AST] = set()
    for node in ast.walk(tree):
        called = path_of(node.func) if isinstance(node, ast.Call) else [""]
        if isinstance(node, ast.Subscript) and getattr(node.value, "attr", "") == "image_info":
            harmless.add(index_of(node))
        elif isinstance(node, ast.Raise) or called[-1] in _REPORTS:
            harmless.update(ast.walk(node))
        elif isinstance(node, ast.Call) and called[:-1] in ([self_name], ["super"]):
            arguments = [*enumerate(node.args, 1), *((keyword.arg or "", keyword.value) for keyword in node.keywords)]
            for place, value in arguments:
                if getattr(value, "id", "") == name:
                    harmless.add(value)
                    todo += [(called[-1], place)] * ((called[-1], place) not in todo)  # type: ignore[list-item]
    return any(getattr(node, "id", "") == name and node not in harmless for node in ast.walk(tree))


def names_all_images(dataset: object) -> bool:
    """Whether a method that the loaders can reach names one of `OF_ALL_IMAGES`."""
    names = list(_LOADERS)
    for name in names:
        for method in _methods(dataset, name):
            code = getattr(getattr(method, "fget", method), "__code__", None)
            names += sorted(set(code.co_names).difference(names)) if code else ()
    return not OF_ALL_IMAGES.isdisjoint(names)


def _methods(dataset: object, name: str) -> Iterator[object]:
    """That of each of its classes but ours."""
    for kind in type(dataset).__mro__:
        if name in vars(kind) and kind.__module__.partition(".")[0] != PACKAGE:
            member = vars(kind)[name]
            yield inspect.unwrap(member) if isinstance(member, FunctionType) else member
