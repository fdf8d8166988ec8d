import os
from concurrent.futures import wait
from pathlib import Path

import pytest

from mrcnn_fastmask.runtime import pool


@pytest.fixture(autouse=True)
def cache_dir(tmp_path_factory, monkeypatch):
    """No test touches the user's cache, or another test's."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("FASTMASK_CACHE", str(folder))
    return folder


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    """Files that a test edits are whole at once, and those that it breaks stay broken."""
    monkeypatch.setattr("mrcnn_fastmask.io.files._QUIET_SECONDS", 0)
    monkeypatch.setattr("mrcnn_fastmask.io.files._PATIENCE_SECONDS", 0)


@pytest.fixture
def real():
    """The folder of published data sets, which cannot be shipped with the project."""
    if not os.environ.get("FASTMASK_REAL_DATA"):
        pytest.skip("FASTMASK_REAL_DATA is not set")
    return Path(os.environ["FASTMASK_REAL_DATA"])


@pytest.fixture
def eager_pool(monkeypatch):
    """Send even the smallest job to the pool, and leave the first chunks to a worker."""
    count_finished = pool._count_finished
    monkeypatch.setattr(pool, "_count_finished", lambda starts: wait(starts, 120) and count_finished(starts))
    monkeypatch.setattr("mrcnn_fastmask.runtime.pool._WORTH_A_POOL", 0)
    monkeypatch.setattr("mrcnn_fastmask.runtime.pool._LOOK_SECONDS", 0)
