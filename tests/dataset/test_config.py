from pathlib import Path

import pytest
from helpers import TWO, add_labelled, assert_masks, codes, dense, label_config, one_image, photo, write

import mrcnn_fastmask as fm
from mrcnn_fastmask.dataset.config import DataConfig


def stems(config, split="train"):
    return [Path(info["path"]).stem for info in fm.load_dataset(config, split).image_info]


@pytest.fixture
def folder(tmp_path):
    for stem in "cab":
        add_labelled(tmp_path, stem)
    return tmp_path


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"anotations": "x"}, "Unknown key 'anotations'. Did you mean 'annotations'"),
        ({"splits": {"train": {"lsit": "x"}}}, "Did you mean 'list'"),
        ({"validate": {"minarea": 3}}, "Did you mean 'min_area'"),
        ({"validate": {"min_area": "few"}}, "`min_area` is 'few', but it must be a number"),
        ({"format": "label-image"}, "Did you mean 'label_image'"),
        ({"format": None}, "`format` is missing"),
        ({"classes": None}, "`classes` is missing"),
        ({"classes": "cat, dog"}, "in brackets"),
        ({"classes": ["cat", "cat"]}, "each class once"),
        ({"classes": ["BG", "cat"]}, "without the background"),
        ({"aliases": {"kitten": "cot"}}, "Did you mean 'cat'"),
        ({"encoding": "klingon"}, "code page"),
        ({"split_parts": "maybe"}, "true or false"),
        ({"images": "nowhere"}, "finds no image at .*nowhere"),
        ({"annotations": "masks/{stem}_mask.png"}, "it tried .*a_mask.png"),
        ({"annotations": "masks"}, r"masks/\{stem\}\."),
        ({"splits": {"trian": {}}}, "no split 'train'. Did you mean 'trian'"),
        ({"splits": {"val": {"fraction": 0.2}, "train": {"fraction": 0.9}}}, "at most 1"),
        ({"splits": {"train": {}, "val": {"classes": ["dog", "cat"]}}}, "`classes` differs"),
    ],
)
def test_wrong_config_names_the_file_and_the_key(folder, keys, words):
    with pytest.raises(fm.ConfigError, match=rf"dataset\.yaml: .*{words}"):
        fm.load_dataset(label_config(folder, **keys))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("annotations: {stem}.png", "line 1.*quotes"),
        ("images: a\nimages: b", "line 2: 'images' is given twice"),
        ("images: *.png", "quotes"),
        ("- a", "a mapping of keys"),
        ("", "a mapping of keys"),
        ("[" * 100_000, "nesting"),
    ],
    ids=range(6),
)
def test_broken_yaml(tmp_path, text, words):
    with pytest.raises(fm.ConfigError, match=rf"c\.yaml: .*{words}"):
        fm.load_dataset(write(tmp_path / "c.yaml", text))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(tmp_path, encoding):
    root = tmp_path / "my data [v2]"
    add_labelled(root, "猫 1.0 [a]")
    add_labelled(root, "other")
    for stray in (".DS_Store", "._other.png", "Thumbs.db", ".ipynb_checkpoints/other.png"):
        write(root / "images" / stray, b"junk")
    (root / "images/other.png").rename(root / "images/other.PNG")
    write(root / "list.txt", "\r\n猫 1.0 [a]  \r\n\r\n.\\images\\other.PNG".encode(encoding))
    text = label_config(tmp_path, root=root.name, images="**/images/*", list="list.txt").read_text()
    config = write(tmp_path / "c.yaml", text.replace("masks/", "masks\\").replace("\n", " \r\n\r\n").encode(encoding))
    assert stems(config) == ["other", "猫 1.0 [a]"]
    assert_masks(fm.load_dataset(config), dense(TWO), [1, 2], image_id=1)


def test_lists_choose_images_in_sorted_order(folder):
    write(folder / "train.txt", "c.png\na\na")
    write(folder / "val.txt", "b\nbb")
    config = label_config(folder, splits={"train": {"list": "train.txt"}, "val": {"list": "val.txt"}})
    assert stems(config) == ["a", "c"]
    with pytest.raises(fm.DataError, match=r"val\.txt: No image .* 'bb'"):
        stems(config, "val")


def test_fractions_share_out_every_image_and_new_ones_move_none(tmp_path):
    config = label_config(
        tmp_path, splits={"train": {"fraction": 0.7}, "val": {"fraction": 0.2}, "test": {"fraction": 0.1}}
    )
    before = {}
    for count in (60, 100):
        for number in range(count):
            add_labelled(tmp_path, number)
        now = {split: set(stems(config, split)) for split in ("train", "val", "test")}
        assert sorted(int(stem) for chosen in now.values() for stem in chosen) == list(range(count))
        assert all(before[split] <= now[split] for split in before)
        before = now
    assert 60 < len(now["train"]) < 80


def test_several_sources_share_class_ids_and_keep_their_own_aliases(tmp_path):
    add_labelled(tmp_path / "x", "a", lines=["_background_", "1", "2"])
    add_labelled(tmp_path / "y", "a", lines=["_background_", "1", "2"])
    sources = [
        {"root": "x", "aliases": {1: "cat", 2: "dog"}},
        {"root": "y", "source": "y", "aliases": {1: "dog", 2: "cat"}},
    ]
    dataset = fm.load_dataset(label_config(tmp_path, splits={"train": sources}))
    assert dataset.class_names == ["BG", "cat", "dog"]
    assert [dataset.load_mask(i)[1].tolist() for i in (0, 1)] == [[1, 2], [2, 1]]
    assert [dataset.source_class_ids[info["source"]] for info in dataset.image_info] == [[0, 1, 2]] * 2
    assert (dataset.map_source_class_id("y.2"), dataset.get_source_class_id(2, "y")) == (2, 2)


def test_two_images_with_one_stem_are_both_named(folder):
    write(folder / "images/a.jpg", photo((6, 8)))
    with pytest.raises(fm.DataError, match=r"a\.jpg.*a\.png"):
        fm.load_dataset(label_config(folder))


def test_masks_among_the_images_are_not_images(tmp_path):
    write(tmp_path / "images/a_mask.png", TWO)
    assert one_image(tmp_path, annotations="images/{stem}_mask.png").num_images == 1


def test_nothing_is_dropped_silently(folder):
    write(folder / "images/d.heic", b"")
    (folder / "masks/b.png").unlink()
    assert codes(fm.load_dataset(label_config(folder)).validate()) == ["missing-file", "unsupported-image"]


def test_registration_opens_no_pixels(folder, monkeypatch):
    monkeypatch.delattr("PIL.Image.open")
    assert stems(label_config(folder)) == ["a", "b", "c"]


def test_order_of_cache_folders(folder, monkeypatch, cache_dir):
    config = label_config(folder, cache_dir="mine")
    assert fm.load_dataset(config, cache_dir=folder / "given").cache_dir == str(folder / "given")
    assert fm.load_dataset(config).cache_dir == str(cache_dir)
    monkeypatch.delenv("FASTMASK_CACHE")
    assert fm.load_dataset(config).cache_dir == str(folder / "mine")
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder))
    assert fm.load_dataset(label_config(folder)).cache_dir == str(folder / "mrcnn-fastmask")


def test_add_source_uses_the_classes_that_are_there(folder):
    dataset = fm.FastMaskDataset()
    dataset.add_class("pets", 5, "dog")
    dataset.add_class("pets", 9, "cat")
    keys = {"format": "label_image", "root": folder, "images": "images", "annotations": "masks/{stem}.png"}
    with pytest.raises(fm.ConfigError, match="overlap"):
        dataset.add_source(fraction=0.1, **keys)
    dataset.add_source(names={1: "cat", 2: "dog"}, **keys)
    dataset.prepare()
    assert dataset.num_classes == 3
    assert_masks(dataset, dense(TWO), [2, 1])


@pytest.mark.parametrize("path", sorted(Path(__file__).parents[2].glob("configs/*.yaml")), ids=lambda path: path.name)
def test_example_configs_parse(path):
    assert "train" in DataConfig(path).splits
