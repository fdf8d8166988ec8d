"""The sample behind the verdict does not fall in step with data that repeats."""

import numpy as np
import pytest

import mrcnn_fastmask as fm
from mrcnn_fastmask.core import Patch
from mrcnn_fastmask.validation.inputs import _is_among
from mrcnn_fastmask.validation.sampling import ObjectSample


@pytest.mark.parametrize(("images", "objects"), [(200, 1), (400, 1), (10, 80), (10, 160)])
@pytest.mark.parametrize("period", [2, 4])
def test_share_of_every_nth_object(images, objects, period):
    sample, class_ids = ObjectSample(images, 1000), 1 + (np.arange(images * objects) % period == 0)
    for own in class_ids.reshape(images, objects):
        sample.add(fm.Instances.from_patches((1, 1), [Patch(0, 0, np.ones((1, 1), bool))] * objects, class_ids=own))
    weights = [image.weight * image.size for image in sample.images]
    shares = [np.mean(image.objects().class_ids == 2) for image in sample.images]
    assert np.average(shares, weights=weights) == pytest.approx(1 / period, abs=0.12)
    assert sum(weights) == pytest.approx(images * objects, rel=0.05)


@pytest.mark.parametrize("count", [7, 200, 400, 1001])
def test_photos_that_are_measured(count):
    chosen = np.flatnonzero([_is_among(200, count, index) for index in range(count)])
    assert (len(chosen), np.mean(chosen % 2)) == (min(count, 200), pytest.approx(0.5, abs=0.12))
