"""Tiny generated files, and slow, obvious references to hold the fast paths against."""

import subprocess
import sys
import textwrap

import numpy as np
import pytest
import yaml
from PIL import Image

import mrcnn_fastmask as fm

# TensorFlow and the augmentation libraries warn as they are imported.
noisy_imports = pytest.mark.filterwarnings(
    *(f"ignore::{kind}Warning" for kind in ("Deprecation", "Future", "Import", "User"))
)

REAL_CONFIGS = """balloon/dataset blood-cells/csv blood-cells/dataset car-damage/dataset car-damage/project
chinese-labels/dataset coco/dataset defects/dataset defects/labelme facades/dataset labelme-examples/dataset
labelme-examples/primitives labelme-exports/2018-02 labelme-exports/2018-04 labelme-exports/2018-07
labelme-exports/2020-01 nuclei/dataset nuclei-tiff/dataset parts/dataset shapes/dataset
voc/dataset yolo/dataset""".split()

TWO = np.array(
    [
        [0, 0, 0, 0, 0, 0, 0, 0],
        [0, 1, 1, 0, 0, 0, 0, 0],
        [0, 1, 1, 0, 0, 2, 2, 2],
        [0, 1, 0, 0, 0, 2, 2, 2],
        [0, 0, 0, 0, 0, 2, 2, 0],
        [0, 0, 0, 0, 0, 0, 0, 0],
    ],
    np.uint8,
)
# labelme's first colours, and its last.
PALETTE = [0, 0, 0, 128, 0, 0, 0, 128, 0, 128, 128, 0, 0, 0, 128] + [9, 9, 9] * 250 + [224, 224, 192]


def dense(labels, values=None):
    """The obvious one-hot."""
    values = [value for value in np.unique(labels) if value] if values is None else values
    masks = np.zeros((*labels.shape, len(values)), bool)
    for index, value in enumerate(values):
        masks[:, :, index] = labels == value
    return masks


def blobs(rng, shape, count):
    """Bool `[H, W, count]`: ellipses that overlap each other and the border, some with a hole."""
    y, x = np.indices(shape)
    masks = np.zeros((*shape, count), bool)
    for index in range(count):
        centre, radii = rng.randint(0, shape[0]), 1.5 + rng.rand(2) ** 2 * np.array(shape) / 3
        distance = np.hypot((y - centre) / radii[0], (x - rng.randint(0, shape[1])) / radii[1])
        masks[:, :, index] = (distance <= 1) & (distance >= (0.3 if index % 3 == 2 else 0))
    return masks


def random_labels(rng, shape, count):
    return (blobs(rng, shape, count) * np.arange(1, count + 1)).max(axis=2, initial=0).astype(np.uint8)


def write(path, content):
    """Text, bytes, an image or an array, as the extension says."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, (str, bytes)):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    elif path.suffix == ".npy":
        np.save(path, content)
    elif path.suffix == ".npz":
        np.savez_compressed(path, content)
    else:
        (content if isinstance(content, Image.Image) else Image.fromarray(content)).save(path)
    return path


def paletted(labels):
    image = Image.fromarray(labels)
    image.putpalette(PALETTE)
    return image


def photo(shape, seed=0):
    return np.random.RandomState(seed).randint(0, 256, (*shape[:2], 3)).astype(np.uint8)


def write_rotated(path, pixels, orientation):
    path.parent.mkdir(parents=True, exist_ok=True)
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(pixels).save(
        path, **({"tiffinfo": {274: orientation}} if path.suffix == ".tif" else {"exif": exif})
    )
    return path


def write_config(folder, **keys):
    keys = {key: value for key, value in keys.items() if value is not None}
    return write(folder / "dataset.yaml", yaml.safe_dump(keys, allow_unicode=True, sort_keys=False))


def add_labelled(folder, stem, labels=TWO, lines=("_background_", "cat", "dog"), suffix=".png", shape=None):
    shape = shape or (labels.size[::-1] if isinstance(labels, Image.Image) else labels.shape)
    write(folder / f"images/{stem}.png", photo(shape))
    write(folder / f"masks/{stem}{suffix}", labels)
    write(folder / f"names/{stem}.txt", "\n".join(lines))


def label_config(folder, suffix=".png", **keys):
    defaults = {"classes": ["cat", "dog"], "format": "label_image", "images": "images", "names": "names/{stem}.txt"}
    return write_config(folder, **{**defaults, "annotations": "masks/{stem}" + suffix, **keys})


def one_image(folder, labels=TWO, lines=("_background_", "cat", "dog"), suffix=".png", shape=None, **keys):
    """A dataset of one label image called `a`."""
    add_labelled(folder, "a", labels, lines, suffix, shape)
    return fm.load_dataset(label_config(folder, suffix, **keys))


def assert_masks(dataset, masks, class_ids, image_id=0):
    got_masks, got_ids = dataset.load_mask(image_id)
    assert (got_masks.dtype, got_ids.dtype) == (bool, np.int32)
    assert got_ids.tolist() == list(class_ids)
    np.testing.assert_array_equal(got_masks, masks)


def assert_refused(dataset, code, *words):
    """Loading raises, and validation reports, the same error with a file, a fix and all of `words`."""
    with pytest.raises(fm.DataError) as caught:
        dataset.load_mask(0)
    finding = caught.value.findings[0]
    assert (finding.code, bool(finding.path), bool(finding.fix)) == (code, True, True), finding
    for word in words:
        assert word in str(caught.value)
    assert finding in dataset.validate().findings


def codes(report, severities=("error", "warning")):
    """But for absent-class, which most data sets of one image have."""
    return sorted({finding.code for finding in report.findings if finding.severity in severities} - {"absent-class"})


def run_script(folder, code, *args):
    """Run Python code as a script, and return its output."""
    script = write(folder / "script.py", textwrap.dedent(code))
    done = subprocess.run([sys.executable, script, *args], cwd=folder, capture_output=True, text=True, timeout=500)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
