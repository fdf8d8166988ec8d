"""Round trips through the annotation tools' own writers and rasterizers, for those that are installed."""

import importlib
import types

import numpy as np
import pytest
from format_helpers import dump, feature, load
from helpers import assert_masks, blobs, photo, write, write_rotated
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.mask import toBbox
from training_helpers import Scenes

import mrcnn_fastmask as fm
from mrcnn_fastmask.cli import main

pytestmark = pytest.mark.filterwarnings("ignore")
SHAPE = (60, 80)
MASKS = blobs(np.random.RandomState(3), SHAPE, 6)
IDS = [1, 2, 1, 2, 2, 1]


def rings(count):
    rng = np.random.RandomState(0)
    for _ in range(count):
        angles = np.sort(rng.rand(9)) * 2 * np.pi
        yield rng.uniform(22, 38, 2) + np.column_stack([np.cos(angles), np.sin(angles)]) * rng.uniform(5, 20, (9, 1))


def by_init(folder, status=0, answer="", *options):
    config = folder.parent / "c.yaml"
    assert main(["init", str(folder), "-o", str(config), *options]) == status
    return write(config, config.read_text() + answer)


def test_labelme(tmp_path):
    utils, files = pytest.importorskip("labelme.utils"), pytest.importorskip("labelme._label_file")
    smooth = np.asarray(Image.fromarray(photo((6, 8))).resize(SHAPE[::-1], 3))
    path = write_rotated(tmp_path / "data/a.jpg", smooth, 3)
    shapes = [{"label": label, "points": ring.tolist()} for label, ring in zip(["cat", "_background_"], rings(2))]
    embedded = files.read_image_file(str(path))
    sizes = {"image_height": SHAPE[0], "image_width": SHAPE[1]}
    files.write_label_file(
        str(path.with_suffix(".json")), shapes=shapes, image_path="a.jpg", image_data=embedded, **sizes
    )
    dataset = fm.load_dataset(by_init(path.parent))
    assert_masks(dataset, utils.shapes_to_label(SHAPE, shapes, {"_background_": 0, "cat": 1})[0][:, :, None], [1])
    with Image.open(path) as image:
        np.testing.assert_array_equal(dataset.load_image(0), np.rot90(image, 2))


@pytest.mark.parametrize("kind", ["coco", "yolo", "pascal_voc"])
def test_supervision(tmp_path, kind):
    sv = pytest.importorskip("supervision")
    masks = MASKS[:, :, 1:4] if kind == "coco" else MASKS[:, :, [0, 1, 3, 4]]  # only COCO keeps holes
    ids, planes = IDS[: masks.shape[2]], masks.transpose(2, 0, 1).copy()
    path, data = str(write(tmp_path / "a.png", photo(SHAPE))), tmp_path / "data"
    detections = sv.Detections(sv.mask_to_xyxy(planes), planes, class_id=np.array(ids) - 1)
    places = {"coco": ["coco.json"], "yolo": ["labels", "data.yaml"], "pascal_voc": ["xml"]}[kind]
    export = getattr(sv.DetectionDataset(["cat", "dog"], [path], {path: detections}), f"as_{kind}")
    export(str(data / "images"), *(str(data / place) for place in places))
    dataset = fm.load_dataset(by_init(data, *((1, "crowds: objects") if kind == "coco" else ())))
    got, got_ids = dataset.load_mask(0)
    if kind == "pascal_voc":  # it counts from 1, which its files do not say
        got, masks = got[1:, 1:], masks[:-1, :-1]
    assert got_ids.tolist() == ids
    assert ((got & masks).sum(axis=(0, 1)) / (got | masks).sum(axis=(0, 1))).min() > (0.5 if kind == "coco" else 0.999)


@pytest.mark.parametrize("kind", ["coco_instances", "voc", "coco_panoptic"])
def test_datumaro(tmp_path, capsys, kind):
    dm = pytest.importorskip("datumaro")
    masks, names = (MASKS * np.arange(1, 7)).max(axis=2)[:, :, None] == np.arange(1, 7), ["background", "person", "car"]
    options = {"segmentation_mode": "mask"} if kind == "coco_instances" else {}
    annotations = [dm.Mask(masks[:, :, n], label=IDS[n], id=n + 1) for n in range(6)]
    item = dm.DatasetItem("a", subset="train", media=dm.Image.from_numpy(photo(SHAPE)), annotations=annotations)
    dataset = dm.Dataset.from_iterable([item], categories=names)
    dataset.export(str(tmp_path / "data"), kind, save_media=True, **options)
    if kind == "coco_panoptic":
        assert (main(["init", str(tmp_path / "data")]), "is stuff" in capsys.readouterr().err) == (1, True)
        path = tmp_path / "data/annotations/panoptic_train.json"
        write(path, path.read_text().replace('"isthing":0', '"isthing":1'))
    dataset = fm.load_dataset(by_init(tmp_path / "data", *((1, "crowds: objects") if kind == "coco_instances" else ())))
    got, ids = dataset.load_mask(0)
    ours = {(dataset.class_names[ids[n]], got[:, :, n].tobytes()) for n in range(len(ids))}
    assert ours == {(names[IDS[n]], masks[:, :, n].tobytes()) for n in range(6)}


@pytest.fixture
def ultralytics(monkeypatch, tmp_path):
    """It asks for the version of torchvision, and does not use that to read data."""
    metadata = pytest.importorskip("importlib.metadata")
    version = metadata.version
    monkeypatch.setattr(metadata, "version", lambda name: "0.28.0" if name == "torchvision" else version(name))
    monkeypatch.setenv("YOLO_OFFLINE", "true")
    monkeypatch.setenv("YOLO_CONFIG_DIR", str(tmp_path))
    monkeypatch.setattr(Image, "open", Image.open)  # it replaces this
    utils = pytest.importorskip("ultralytics.data.utils")
    monkeypatch.setattr(utils, "check_font", lambda *_: None)
    return utils


def test_ultralytics(tmp_path, ultralytics):
    data, outlines = tmp_path / "data", list(rings(8))
    for name, ring in zip(["train/a/1", "train/b/1", "train/2", "extra/3", "val/1"], outlines):
        write(data / f"images/{name}.png", photo(SHAPE))
        write(data / f"labels/{name}.txt", "1 " + " ".join(f"{value:.6f}" for value in (ring / SHAPE[::-1]).ravel()))
    write(data / "extra.txt", "./images/extra/3.png")
    described = ultralytics.check_det_dataset(
        write(data / "d.yaml", "train: [images/train, extra.txt]\nval: images/val\nnc: 2")
    )
    config, base = by_init(data), importlib.import_module("ultralytics.data.base").BaseDataset
    for split in ("train", "val"):
        dataset, paths = (
            fm.load_dataset(config, split),
            base.get_img_files(types.SimpleNamespace(prefix="", fraction=1.0), described[split]),
        )
        assert sorted(info["path"] for info in dataset.image_info) == paths
        assert dataset.class_names[1:] == list(described["names"].values())
        for index, info in enumerate(dataset.image_info):
            row = (info["path"], *ultralytics.img2label_paths([info["path"]]), "", False, 2, 0, 0, False)
            (segment,) = ultralytics.verify_image_label(row)[3]
            assert_masks(
                dataset, ultralytics.polygon2mask(SHAPE, [(segment * SHAPE[::-1]).ravel()])[:, :, None], [2], index
            )


def test_supervisely(tmp_path):
    sly = pytest.importorskip("supervisely")
    outer, inner = (
        [sly.PointLocation(y, x) for x, y in ring] for ring in (next(rings(1)), [[25, 25], [33, 26], [30, 33]])
    )
    shapes = [
        sly.Polygon(outer, [inner]),
        sly.Rectangle(3, 4, 20, 30),
        sly.Bitmap(MASKS[:, :, 2]),
        sly.AlphaMask(MASKS[:, :, 0] * np.uint8(200)),
    ]
    classes = [sly.ObjClass(f"class {shape.geometry_name()}", type(shape)) for shape in shapes]
    project = sly.Project(str(tmp_path / "data"), sly.OpenMode.CREATE)
    project.set_meta(sly.ProjectMeta(classes))
    labels = list(map(sly.Label, shapes, classes))
    project.create_dataset("ds").add_item_np("a.png", photo(SHAPE), ann=sly.Annotation(SHAPE, labels))
    drawn = np.zeros((4, *SHAPE, 3), np.uint8)
    for shape, surface in zip(shapes, drawn):
        shape.draw(surface, [255] * 3)
    assert_masks(fm.load_dataset(by_init(tmp_path / "data")), drawn.any(axis=3).transpose(1, 2, 0), [1, 2, 3, 4])


@pytest.mark.parametrize("turn", [0, 20])
def test_gdal(tmp_path, monkeypatch, turn):
    rasterio, features = pytest.importorskip("rasterio"), pytest.importorskip("rasterio.features")
    place = rasterio.Affine.translation(5e5, 4e6) * rasterio.Affine.rotation(turn) * rasterio.Affine.scale(0.3, -0.3)
    pixels = np.random.RandomState(0).randint(0, 2048, (4, *SHAPE)).astype(np.uint16)
    (tmp_path / "images").mkdir()
    options = {"crs": "EPSG:32616", "transform": place, "compress": "lzw", "predictor": 2, "tiled": bool(turn)}
    with rasterio.open(tmp_path / "images/a.tif", "w", "GTiff", *SHAPE[::-1], 4, dtype="uint16", **options) as file:
        file.write(pixels)
        file.build_overviews([2])
    outlines = [[list(place * tuple(point)) for point in [*ring, ring[0]]] for ring in rings(20)]
    shapes = [feature([ring]) for ring in outlines]
    dump(tmp_path / "a.geojson", shapes)
    monkeypatch.setattr("mrcnn_fastmask.runtime.extras.installed", lambda name: False)
    dataset = load(tmp_path, "geojson", classes=["cat"], annotations="{stem}.geojson", bands="all")
    assert_masks(
        dataset, np.dstack([features.rasterize([s["geometry"]], SHAPE, transform=place) for s in shapes]), [1] * 20
    )
    np.testing.assert_array_equal(dataset.load_image(0), pixels.transpose(1, 2, 0))


def test_roifile(tmp_path):
    from roifile import ImagejRoi
    from skimage.measure import points_in_poly

    outlines, centres = [ring.astype(np.float32) for ring in rings(5)], np.indices(SHAPE[::-1]).T.reshape(-1, 2) + 0.5
    write(tmp_path / "data/a.png", photo(SHAPE))
    for number, ring in enumerate(outlines):
        ImagejRoi.frompoints(ring).tofile(tmp_path / "data/a_rois.zip", name=None if number else "0001-0002")
    masks = np.dstack([points_in_poly(centres, ring).reshape(SHAPE) for ring in outlines])
    assert_masks(fm.load_dataset(by_init(tmp_path / "data")), masks, [1] * 5)


def saved_as(folder, kind):
    """Discs with holes, which are traced; and their masks."""
    y, x = np.indices((120, 160))
    masks = np.dstack([np.abs(np.hypot(y - 50, x - at) - 24) < width for at, width in ((40, 30), (120, 9))])
    masks[100:, :30, 0] = kind != "yolo"
    fm.save(Scenes([(photo((120, 160)), masks, [2, 1])]), folder, kind)
    return masks


def assert_close(got, masks):
    assert ((got & masks).sum(axis=(0, 1)) / (got | masks).sum(axis=(0, 1))).min() >= 0.97


def test_pycocotools_reads_what_is_saved(tmp_path):
    masks, coco = saved_as(tmp_path, "coco"), COCO(str(tmp_path / "annotations.json"))
    annotations = coco.loadAnns(coco.getAnnIds())
    np.testing.assert_array_equal(np.dstack([coco.annToMask(one) for one in annotations]), masks)
    assert [one["bbox"] for one in annotations] == [toBbox(one["segmentation"]).tolist() for one in annotations]
    assert [coco.cats[one["category_id"]]["name"] for one in annotations] == ["dog", "cat"]


def test_labelme_reads_what_is_saved(tmp_path):
    utils, files = pytest.importorskip("labelme.utils"), pytest.importorskip("labelme._label_file")
    masks, read = saved_as(tmp_path, "labelme"), files.read_label_file(str(tmp_path / "images/scene 0.json"))
    classes, instances = utils.shapes_to_label((120, 160), read.shapes, {"_background_": 0, "cat": 1, "dog": 2})
    assert_close(np.dstack([classes == 2, classes == 1]), masks)
    assert instances.max() == 2 and read.image_data


def test_ultralytics_reads_what_is_saved(tmp_path, ultralytics):
    masks, described = saved_as(tmp_path, "yolo"), ultralytics.check_det_dataset(tmp_path / "data.yaml")
    path = f"{described['train']}/scene 0.png"
    _, rows, _, segments, *_ = ultralytics.verify_image_label(
        (path, *ultralytics.img2label_paths([path]), "", False, 2, 0, 0, False)
    )
    assert [described["names"][key] for key in rows[:, 0]] == ["dog", "cat"]
    assert_close(
        np.dstack([ultralytics.polygon2mask((120, 160), [(one * (160, 120)).ravel()]) for one in segments]) > 0, masks
    )


@pytest.mark.parametrize("kind", ["coco", "yolo"])
def test_supervision_reads_what_is_saved(tmp_path, kind):
    sv, masks = pytest.importorskip("supervision"), saved_as(tmp_path, kind)
    places = ["images", "annotations.json"] if kind == "coco" else ["images", "labels", "data.yaml"]
    dataset = getattr(sv.DetectionDataset, f"from_{kind}")(
        *(str(tmp_path / place) for place in places), force_masks=True
    )
    detections = dataset[0][2]
    assert [dataset.classes[key] for key in detections.class_id] == ["dog", "cat"]
    assert_close(np.asarray(detections.mask).transpose(1, 2, 0), masks)
