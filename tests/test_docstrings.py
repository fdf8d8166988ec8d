"""Every public name has an example, and every example runs. `val` is the demo's split, and `config` a small one."""

import doctest
import importlib.util
import inspect
import pkgutil
import shutil
import types

import manual
import numpy as np
import pytest
from helpers import noisy_imports
from training_helpers import config

import mrcnn_fastmask as fm
from mrcnn_fastmask.cli.demo import write_demo

HAS_TORCHVISION = importlib.util.find_spec("torchvision") is not None
NAMES = [module.name for module in pkgutil.walk_packages(fm.__path__, "mrcnn_fastmask.")]
MODULES = [importlib.import_module(name) for name in NAMES if HAS_TORCHVISION or ".pytorch." not in name]
EXAMPLES = [test for module in MODULES for test in doctest.DocTestFinder().find(module) if test.examples]
PUBLIC = [
    getattr(module, name) for module in (fm, fm.tfdata, *[fm.pytorch] * HAS_TORCHVISION) for name in module.__all__
]
NEEDS = {"Batches": "cv2", "Warp": "cv2", "as_dataset": "tensorflow", "read_tfrecords": "tensorflow"}


def data_generator(dataset, config, augmentation=None):
    """With `Model`, as much of a host as `accelerate` looks at before `train()`."""


class Model:
    def train(self):
        pass


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    write_demo(str(folder))
    return folder


@noisy_imports
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name.rpartition(".")[2])
def test_example_runs(example, demo, tmp_path, monkeypatch):
    pytest.importorskip(NEEDS.get(example.name.rpartition(".")[2], "numpy"))
    shutil.copytree(demo, tmp_path / "fastmask-demo")
    monkeypatch.chdir(tmp_path)
    val, old = fm.load_dataset("fastmask-demo/dataset.yaml", "val"), fm.load_dataset("fastmask-demo/dataset.yaml")
    old.image_info = [{**info, "mask_path": info["annotation"].path} for info in old.image_info[:2]]
    old.prepare()
    trainer = config(NUM_CLASSES=4, IMAGES_PER_GPU=2, MAX_GT_INSTANCES=100, RPN_TRAIN_ANCHORS_PER_IMAGE=256)
    example.globs.update(fm=fm, pytorch=fm.pytorch, np=np, val=val, old_train=old, config=trainer, model=Model())
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example).failed == 0


@pytest.mark.parametrize("public", PUBLIC, ids=lambda public: public.__name__)
def test_public_name_is_documented(public):
    sections = ["Returns:", "Raises:", "Example:"] if isinstance(public, types.FunctionType) else ["Example:"]
    assert [section for section in sections if section not in public.__doc__] == []
    members = inspect.getmembers(public, lambda member: isinstance(member, (types.FunctionType, property)))
    assert [name for name, member in members if not name.startswith("_") and not inspect.getdoc(member)] == []


def test_reference_page_has_no_example_but_these():
    sources = "".join(path.read_text("utf-8") for path in (manual.TOP / "mrcnn_fastmask").rglob("*.py"))
    for block in manual.blocks("reference.md"):
        assert block.kind == "pycon" and all(line in sources for line in block.code.splitlines()), block
