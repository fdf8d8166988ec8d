"""Store what the installed release writes, for the tests that every later release must open it.

python tools/freeze_release.py tests/released/VERSION.zip

The archive holds a small data set in each format, its cache, an export, and in facts.json what the release read.
"""

from __future__ import annotations

import hashlib
import importlib
import json
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image

import mrcnn_fastmask as fm
from mrcnn_fastmask import tfdata

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from format_helpers import FORMATS, annotate, load
from training_helpers import config


def library_versions() -> dict[str, str]:
    """As they stand in cache keys."""
    compiled = Path(importlib.import_module("pycocotools._mask").__file__).read_bytes()
    versions = {name: importlib.import_module(name).__version__ for name in ("PIL", "skimage")}
    return {**versions, "pycocotools": hashlib.sha256(compiled).hexdigest()[:32]}


def main() -> None:
    facts = {"libraries": library_versions(), "renderers": {}, "masks": {}}
    with tempfile.TemporaryDirectory() as name, zipfile.ZipFile(sys.argv[1], "x", zipfile.ZIP_DEFLATED) as archive:
        root = Path(name)
        for kind in FORMATS:
            (root / kind / "images").mkdir(parents=True)
            Image.new("RGB", (30, 20), (200, 100, 50)).save(root / kind / "images/a.png")
            dataset = load(root / kind, kind, **annotate(root / kind, kind))
            dataset.cache_dir = root / "cache"
            masks, class_ids = dataset.load_mask(0)
            facts["renderers"][kind] = dataset.image_info[0]["annotation"].RENDERER
            facts["masks"][kind] = [np.packbits(masks).tobytes().hex(), class_ids.tolist()]
        fm.Batches(dataset, config(), cache_images="disk")[0]
        tfdata.write_tfrecords(dataset, root / "export")
        (root / "facts.json").write_text(json.dumps(facts, indent=1))
        for path in sorted(filter(Path.is_file, root.rglob("*"))):
            archive.write(path, path.relative_to(root))


if __name__ == "__main__":
    main()
