"""The pages of the manual that need matterport's host. They train the first guide's network, for one step."""

import json
import warnings
from pathlib import Path

import manual
import numpy as np
import pytest
import tifffile
from format_helpers import dump, feature, ring

import mrcnn_fastmask as fm

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    import hosts

pytestmark = [pytest.mark.skipif(hosts.NAME != "mrcnn", reason="no matterport"), pytest.mark.filterwarnings("ignore")]
ONE_EPOCH = {r"epochs=\d+": "epochs=1"}
ONE_STEP = {r"(STEPS_PER_EPOCH|VALIDATION_STEPS) = \d+": r"\1 = 1"}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def guide(tmp_path_factory):
    """The names that the first guide ends with."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("guide"))
        patch.setenv("FASTMASK_CACHE", str(Path("cache").resolve()))
        return manual.run("first-model.md", shorter={**ONE_EPOCH, **ONE_STEP})


@pytest.fixture
def names(guide):
    """The guide's models, which take long to build, as they were before `accelerate` and `train`."""
    model = guide["model"]
    vars(model).pop("train", None)
    model.set_log_dir()
    model.compile = lambda *arguments: None  # the guide has compiled it, and each time takes seconds
    return {**manual.demo_names(), "model": model, "detector": guide["detector"], "config": model.config}


def test_first_guide(guide):
    assert (guide["train"].num_images, guide["val"].num_images, guide["model"].epoch) == (40, 5, 1)
    assert sorted(guide["scores"].per_class) == ["circle", "square", "triangle"]


def test_readme(names):
    Path("data.yaml").unlink()
    manual.run("README.md", names, ONE_EPOCH)
    assert names["model"].epoch == 1


def test_training(names):
    ended = manual.run("training.md", names, {**ONE_EPOCH, r"steps_per_epoch=len\(batches\)": "steps_per_epoch=1"})
    assert fm.Batches(names["val"], names["config"], augmentation=ended["darken"])[0]


def test_predictions(names):
    box = {"segmentation": [[10, 10, 50, 10, 50, 50]], "category_id": 1, "score": 0.5}
    Path("results.json").write_text(json.dumps([{"image_id": Path(names["val"].image_info[0]["path"]).stem, **box}]))
    manual.run("predictions.md", names, ONE_EPOCH)
    assert Path("best.h5").exists()


def test_validation(names):
    np.save("stack.npy", np.ones((2, 4, 4), np.uint8))
    assert manual.run("validation.md", names)["SuggestedConfig"]().MAX_GT_INSTANCES == 380


def test_large(names):
    """The block on COCO's weights needs a ResNet, and runs in test_hosts.py."""
    Path("scenes").mkdir()
    for stem in (f"site_{number}" for number in range(8)):
        pixels = np.random.RandomState(0).randint(0, 4096, (40, 50, 4)).astype(np.uint16)
        tifffile.imwrite(f"scenes/{stem}.tif", pixels, photometric="minisblack", planarconfig="contig")
        outlines = {"type": "FeatureCollection", "features": [feature([ring(5, 5, 20, 20)])]}
        dump(Path(f"outlines/{stem}.geojson"), outlines)
    ended = manual.run("large.md", names, {r"(?s)\Aimport h5py.*": ""})
    assert ended["found"].shape == ended["instances"].shape == (240, 320)
