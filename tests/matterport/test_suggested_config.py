"""The suggested config's code, run as it is on matterport's own host."""

import warnings

import numpy as np
import pytest
from box_helpers import Rectangles, lattice

from mrcnn_fastmask.dataset.view import SourceDataset

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    import hosts

pytestmark = [pytest.mark.skipif(hosts.NAME != "mrcnn", reason="no matterport"), pytest.mark.filterwarnings("ignore")]


@pytest.mark.parametrize(
    ("mode", "least", "most", "shape", "channels"),
    [
        ("square", 128, 128, (256, 200), 3),
        ("square", 200, 300, (256, 200), 4),
        ("crop", 128, 1024, (256, 200), 3),
        ("crop", 150, 1024, (256, 200), 1),
        ("pad64", 128, 256, (256, 200), 3),
        ("pad64", 128, 256, (256, 130), 3),
        ("none", 128, 1024, (256, 256), 3),
        ("none", 128, 256, (256, 200), 3),
    ],
)
def test_code_builds_a_config_that_the_host_makes_batches_with(mode, least, most, shape, channels):
    source = Rectangles([lattice(20, 12, columns=7)], shape, channels=channels)
    sizes = {"IMAGE_RESIZE_MODE": mode, "IMAGE_MIN_DIM": least, "IMAGE_MAX_DIM": most}
    advice, names = source.validate(hosts.make_config(NUM_CLASSES=3, MAX_GT_INSTANCES=10, **sizes)).advice, {}
    exec(advice["code"], names)
    config = names["SuggestedConfig"]()
    assert config.IMAGE_SHAPE[0] % 64 == 0  # or MaskRCNN refuses it
    images, _, matches, _, class_ids, _, _ = hosts.generator_inputs(SourceDataset(source), config, 0)
    assert images.shape == tuple(config.IMAGE_SHAPE) and np.isfinite(images).all() and (matches == 1).any()
    assert mode == "crop" or np.count_nonzero(class_ids) == 20
    again = source.validate(config)
    assert again.verdict.headline.startswith("Ready to train")
    assert all(one["before"] == advice["effects"][key]["after"] for key, one in again.advice["effects"].items())
