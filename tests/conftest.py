import os
from pathlib import Path

import pytest

from mrcnn_fastmask.runtime import pool


@pytest.fixture(autouse=True)
def cache_dir(tmp_path_factory, monkeypatch):
    """No test touches the user's cache, or another test's."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("FASTMASK_CACHE", str(folder))
    return folder


@pytest.fixture
def real():
    """The folder of published data sets, which cannot be shipped with the project."""
    if not os.environ.get("FASTMASK_REAL_DATA"):
        pytest.skip("FASTMASK_REAL_DATA is not set")
    return Path(os.environ["FASTMASK_REAL_DATA"])


@pytest.fixture
def eager_pool(monkeypatch):
    """Send even the smallest job to the pool, and leave the first chunks to a worker."""
    work = pool._Pool._work

    def after_a_worker(pool):
        with pool._changed:
            assert pool._changed.wait_for(lambda: pool._results or pool._setbacks, timeout=120)
        work(pool)

    monkeypatch.setattr(pool._Pool, "_work", after_a_worker)
    monkeypatch.setattr("mrcnn_fastmask.runtime.pool._WORTH_A_POOL", 0)
    monkeypatch.setattr("mrcnn_fastmask.runtime.pool._LOOK_SECONDS", 0)
