"""`--trainer FILE.py:CLASS`: a `Config` out of a training script, without the training.

Tutorials' scripts have no `__main__` guard. So only the statements that the class depends on are run.
"""

from __future__ import annotations

import ast
import contextlib
import os
import sys

from ..core import ConfigError, first_few, log
from .slicing import FIX, Slice


def load_config(spec: str) -> object:
    """The object of that name, or an instance of the class."""
    path, _, name = spec.rpartition(":")
    if not os.path.isfile(path):
        raise ConfigError(f"--trainer {spec}: Give an existing file and a class in it, as in train.py:MyConfig.")
    names: dict[str, object] = {"__name__": "<trainer>", "__file__": path}
    with contextlib.ExitStack() as stack:
        stack.enter_context(contextlib.redirect_stdout(sys.stderr))  # scripts print as they load
        stack.callback(sys.path.__setitem__, slice(None), list(sys.path))
        stack.callback(sys.argv.__setitem__, slice(None), list(sys.argv))
        stack.callback(os.chdir, os.getcwd())
        sys.path[:0], sys.argv[:] = [os.path.dirname(os.path.abspath(path)), os.getcwd()], [path]  # as a script has
        try:
            script = ast.parse(stack.enter_context(open(path, "rb")).read(), path)
            part = Slice(script, name, path)
            if part.lines_in_doubt:
                log.warning("%s: Line %s may change %s, and was not run.", path, first_few(part.lines_in_doubt), name)
            script.body = part.statements
            exec(compile(script, path, "exec", dont_inherit=True), names)
            found = names[name]
            return found() if isinstance(found, type) else found
        except ConfigError:
            raise
        except (Exception, SystemExit) as error:
            raise ConfigError(f"{path}: It raised {type(error).__name__}: {error}. {FIX}") from error
