import numpy as np
import pytest

import mrcnn_fastmask as fm

MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32, np.float64])
@pytest.mark.parametrize("shape", [(5, 7, 3), (300, 401, 3), (2, 9, 3, 3), (0, 4, 3)])
def test_equals_the_formula(shape, dtype):
    image = np.random.RandomState(0).randint(0, 256, shape).astype(dtype)[..., ::-1]
    before, expected = image.copy(), (image / 255 - MEAN) / STD
    for channels_first, want in ((False, expected), (True, np.moveaxis(expected, -1, -3))):
        got = fm.normalize(image, MEAN, STD, channels_first=channels_first)
        assert (got.dtype, got.shape, got.flags.c_contiguous) == (np.float32, want.shape, True)
        np.testing.assert_allclose(got, want, atol=1e-5)
    np.testing.assert_array_equal(image, before)


def test_grey_scalars_and_input_that_has_its_channels_first():
    assert fm.normalize([[1, 3]], 1, 2, scale=1).tolist() == [[0, 1]]
    planes = np.arange(60).reshape(3, 4, 5)
    expected = (planes / 255 - MEAN[:, None, None]) / STD[:, None, None]
    np.testing.assert_allclose(fm.normalize(planes, MEAN, STD, channels_first=True), expected, atol=1e-5)


@pytest.mark.parametrize(("shape", "mean", "std"), [((2, 2, 4), MEAN, STD), ((2, 2, 3), MEAN, 0), ((3,), 0, 1)])
def test_refusals(shape, mean, std):
    with pytest.raises(fm.ConfigError):
        fm.normalize(np.zeros(shape), mean, std)
