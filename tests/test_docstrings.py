import doctest
import importlib
import pkgutil

import mrcnn_fastmask


def test_examples_in_docstrings_run():
    modules = pkgutil.walk_packages(mrcnn_fastmask.__path__, "mrcnn_fastmask.")
    results = [doctest.testmod(importlib.import_module(module.name)) for module in modules]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0
