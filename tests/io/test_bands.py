"""Photos of several bands and more than 8 bits, from the file to the batch."""

import numpy as np
import pytest
import tifffile
from format_helpers import SHAPE, annotate, load
from helpers import TWO, assert_masks, codes, dense, label_config, photo, write
from PIL import Image
from training_helpers import config

import mrcnn_fastmask as fm
from mrcnn_fastmask.core import Bands, Photo
from mrcnn_fastmask.io import photos

LAYOUTS = {
    "interleaved": (False, {"photometric": "minisblack", "planarconfig": "contig"}),
    "planar": (True, {"photometric": "minisblack", "planarconfig": "separate"}),
    "tiled": (False, {"photometric": "minisblack", "planarconfig": "contig", "tile": (16, 16), "bigtiff": True}),
    "big-endian": (True, {"photometric": "minisblack", "planarconfig": "separate", "byteorder": ">"}),
    "pages": (True, {"photometric": "minisblack"}),
    "a page for each row": (False, {"photometric": "minisblack"}),
}


def bands(count, dtype=np.uint16, shape=SHAPE):
    return (np.random.RandomState(count).rand(*shape, count) * (120 if np.dtype(dtype).itemsize == 1 else 4000)).astype(
        dtype
    )


def save(path, pixels, layout="interleaved", **options):
    is_first, usual = LAYOUTS[layout]
    path.parent.mkdir(exist_ok=True)
    tifffile.imwrite(path, pixels.transpose(2, 0, 1) if is_first else pixels, **{**usual, **options})
    return str(path)


def with_photo(folder, pixels, **keys):
    save(folder / "images/a.tif", pixels)
    return load(folder, "voc_xml", **annotate(folder, "voc_xml"), **keys)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "f4", "f8"])
@pytest.mark.parametrize("count", [2, 4, 5])
def test_every_layout_and_type(tmp_path, layout, dtype, count):
    pixels = bands(count, dtype)
    path = save(tmp_path / "a.tif", pixels, layout, compression="zlib")
    assert photos.header(path) == (*SHAPE, 1)
    read = photos.read(Photo(path, True, bands=Bands("all")))
    assert read.dtype == pixels.dtype
    np.testing.assert_array_equal(read, pixels)
    with pytest.raises(fm.DataError, match="`bands: all`"):
        photos.read(Photo(path, True))


@pytest.mark.parametrize("layout", list(LAYOUTS)[:5])
@pytest.mark.parametrize(
    ("dtype", "predictor"), [("u1", False), ("u2", True), ("i2", True), ("f4", False), ("f4", True)]
)
@pytest.mark.parametrize("compression", ["lzw", "packbits"])
def test_codecs_without_imagecodecs(tmp_path, monkeypatch, layout, dtype, predictor, compression):
    pytest.importorskip("imagecodecs")  # to write them
    pixels, options = bands(4, dtype), {"compression": compression, "predictor": predictor and compression == "lzw"}
    path = save(tmp_path / "a.tif", pixels, layout, rowsperstrip=7, **options)
    monkeypatch.setattr("mrcnn_fastmask.runtime.extras.installed", lambda name: False)
    np.testing.assert_array_equal(photos.read(Photo(path, True, bands=Bands("all"))), pixels)


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA", "CMYK"])
@pytest.mark.parametrize("compression", [None, "tiff_lzw", "packbits"])
def test_ordinary_tiffs_look_as_in_pillow(tmp_path, mode, compression):
    image = Image.fromarray(photo(SHAPE)).convert(mode)
    image.save(tmp_path / "a.png", "TIFF", compression=compression)
    np.testing.assert_array_equal(photos.read(Photo(str(tmp_path / "a.png"), True)), image.convert("RGB"))


def test_imagej_channels_are_bands_and_its_slices_are_not(tmp_path):
    path, pixels = str(tmp_path / "a.tif"), bands(3)
    tifffile.imwrite(path, pixels.transpose(2, 0, 1), imagej=True, metadata={"axes": "CYX"})
    np.testing.assert_array_equal(photos.read(Photo(path, True)), pixels)
    for axes, stack, chosen in (
        ("ZYX", pixels.transpose(2, 0, 1), None),
        ("ZCYX", np.zeros((2, 2, 9, 9), "u1"), "all"),
    ):
        tifffile.imwrite(path, stack, imagej=True, metadata={"axes": axes})
        with pytest.raises(fm.DataError, match="volume"):
            photos.read(Photo(path, True, bands=Bands(chosen)))


def test_overviews_and_masks_are_no_bands(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(photo(SHAPE), metadata=None)
        file.write(np.ones(SHAPE, bool), subfiletype=4, photometric=4, metadata=None)
        file.write(photo(SHAPE)[::2, ::2], subfiletype=1, metadata=None)
    np.testing.assert_array_equal(photos.read(Photo(str(tmp_path / "a.tif"), True)), photo(SHAPE))


def test_alpha_tag_alone_drops_no_band(tmp_path):
    pixels = bands(4, np.uint8)
    path = save(tmp_path / "a.tif", pixels, photometric="rgb")
    with pytest.raises(fm.DataError, match="4 bands"):
        photos.read(Photo(path, True))
    pixels[:, :, 3] = np.where(pixels[:, :, 0] > 9, 255, 0)
    np.testing.assert_array_equal(
        photos.read(Photo(save(tmp_path / "a.tif", pixels, photometric="rgb"), True)), pixels[:, :, :3]
    )


@pytest.mark.parametrize("is_first", [False, True])
def test_arrays_are_photos_where_there_are_no_others(tmp_path, is_first):
    write(tmp_path / "images/a.npy", bands(5).transpose(2, 0, 1) if is_first else bands(5))
    dataset = load(tmp_path, "voc_xml", **annotate(tmp_path, "voc_xml"), bands=[5, 1])
    np.testing.assert_array_equal(dataset.load_image(0), bands(5)[:, :, [4, 0]])
    write(tmp_path / "images/a.png", photo(SHAPE))
    assert [info["path"][-5:] for info in load(tmp_path, "voc_xml", annotations="xml/{stem}.xml").image_info] == [
        "a.png"
    ]


@pytest.mark.parametrize("image_range", [[100, 3000], [[0, 4000], [-50, 900.5], [2000, 2001]]])
def test_range_is_the_obvious_arithmetic(tmp_path, image_range):
    pixels = bands(4, np.float32)
    pixels[0, :3, 0] = np.nan, np.inf, -np.inf
    low, high = np.reshape(image_range, (-1, 2)).T
    expected = np.nan_to_num(((pixels[:, :, [3, 0, 1]] - low) * (255 / (high - low))).clip(0, 255)).round()
    image = with_photo(tmp_path, pixels, bands=[4, 1, 2], image_range=image_range).load_image(0)
    assert image.dtype == np.uint8
    np.testing.assert_array_equal(image, expected)


@pytest.mark.parametrize(("image_range", "gain"), [([0, 4095], 1), ([0, 1], 1), ([0, 127.5], 2)])
def test_range_for_deeper_photos_spares_those_of_8_bits(tmp_path, image_range, gain):
    image = with_photo(tmp_path, bands(3, np.uint8), image_range=image_range).load_image(0)
    np.testing.assert_array_equal(image, bands(3, np.uint8) * gain)


@pytest.mark.parametrize(
    "keys", [{"bands": [0]}, {"bands": 4}, {"bands": "rgb"}, {"image_range": [5, 5]}, {"image_range": [[0, 1], [0, 2]]}]
)
def test_wrong_keys(tmp_path, keys):
    with pytest.raises(fm.ConfigError, match=next(iter(keys))):
        with_photo(tmp_path, bands(4), **keys)


def test_validation_knows_bands_and_depth(tmp_path):
    assert codes(with_photo(tmp_path, bands(4)).validate()) == ["ambiguous-bands"]
    assert codes(with_photo(tmp_path, bands(4), bands=[5]).validate()) == ["missing-band"]
    assert codes(with_photo(tmp_path, bands(4), bands="all").validate()) == ["deep-values"]
    assert codes(with_photo(tmp_path, bands(3, np.float32) / 4000).validate()) == ["deep-values"]
    keys = {"bands": "all", "image_range": [0, 4000]}
    assert codes(with_photo(tmp_path, bands(4), **keys).validate(config()), ["error"]) == ["wrong-channel-count"]
    report = with_photo(tmp_path, bands(4), trainer={"IMAGE_CHANNEL_COUNT": 4}, **keys).validate()
    assert (report.ok, len(report.advice["config"]["MEAN_PIXEL"]), "<img" in report.to_html()) == (True, 4, True)


def test_kept_images_follow_the_keys(tmp_path):
    pytest.importorskip("cv2")
    for high, chosen, values in ((1020, [1, 2], [25, 50]), (510, [1, 2], [50, 100]), (510, [2, 1], [100, 50])):
        dataset = with_photo(tmp_path, np.full((*SHAPE, 2), [100, 200], np.uint16), bands=chosen, image_range=[0, high])
        batches = fm.Batches(dataset, config(MEAN_PIXEL=0, IMAGE_CHANNEL_COUNT=2), cache_images="disk")
        assert batches[0][0][0][0, 64, 64].tolist() == values


def test_add_image_takes_the_keys(tmp_path):
    dataset, path = fm.FastMaskDataset(), save(tmp_path / "a.tif", bands(4, shape=TWO.shape))
    dataset.add_class("s", 1, "cat")
    dataset.add_image("s", 0, path, mask_path=write(tmp_path / "m.png", TWO), bands=[4], image_range=(0, 4000))
    dataset.prepare()
    assert (dataset.load_image(0).shape, dataset.load_image(0).dtype) == ((*TWO.shape, 1), np.uint8)


@pytest.mark.parametrize("dtype", ["i1", "i2", "u4", "i8", "f2", "f8"])
@pytest.mark.parametrize("options", [{}, {"byteorder": ">", "compression": "zlib", "tile": (16, 16)}])
def test_label_images_of_every_type(tmp_path, dtype, options):
    write(tmp_path / "images/a.png", photo(TWO.shape))
    (tmp_path / "masks").mkdir()
    tifffile.imwrite(tmp_path / "masks/a.tif", (TWO * 60).astype(dtype), **options)
    assert_masks(fm.load_dataset(label_config(tmp_path, ".tif", classes=["cat"], names=None)), dense(TWO), [1, 1])
    save(tmp_path / "masks/a.tif", np.dstack([TWO, TWO[::-1]]), "planar", compression="zlib")
    assert codes(fm.load_dataset(tmp_path / "dataset.yaml").validate()) == ["not-labels"]


def test_limit_comes_before_the_bands_are_read(tmp_path, monkeypatch):
    monkeypatch.setattr("mrcnn_fastmask.core.limits.PHOTO_BYTES", 1000)
    for path in (save(tmp_path / "a.tif", bands(5)), str(write(tmp_path / "a.npy", bands(5)))):
        with pytest.raises(fm.DataError, match="6,000 bytes of pixels"):
            photos.read(Photo(path, True, bands=Bands("all")))


def test_twelve_bit_pgm_keeps_its_values(tmp_path):
    pytest.importorskip("cv2")
    if int(Image.__version__.split(".")[0]) < 9:
        pytest.skip("this Pillow does not open it")
    path = write(tmp_path / "a.pgm", b"P5 30 20 4095\n" + bands(1).astype(">u2").tobytes())
    np.testing.assert_array_equal(photos.read(Photo(str(path), True, bands=Bands("all"))), bands(1))


@pytest.mark.parametrize("flaw", ["grey", "signed", None])
def test_jpeg_2000_whose_bands_are_no_colours(tmp_path, flaw):
    pixels = photo((20, 30))
    data = bytearray(write(tmp_path / "a.jp2", pixels).read_bytes())
    data[data.index(b"colr") + 10] += flaw == "grey"
    data[data.index(b"\xff\x4f\xff\x51") + 42] += 128 * (flaw == "signed")
    one = Photo(str(write(tmp_path / "a.jp2", bytes(data))), True)
    if flaw is None:
        np.testing.assert_array_equal(photos.read(one), pixels)
    else:
        with pytest.raises(fm.DataError, match="Convert it to TIFF"):
            photos.read(one)


def test_statistics_leave_nan_out(tmp_path):
    pixels = np.full((6, 8, 3), 100, np.float32)
    pixels[0] = np.nan
    write(tmp_path / "images/a.npy", pixels)
    write(tmp_path / "masks/a.png", TWO)
    report = fm.load_dataset(label_config(tmp_path, names=None, classes=["cat"])).validate()
    assert report.statistics["channel_mean"] == [100] * 3 and "from 100 to 100, with NaN" in str(report)
