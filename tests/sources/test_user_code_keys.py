"""What a user's masks depend on is in the key, also where the code writes into it or a library's object holds it."""

import collections
import configparser
import functools
import io
import itertools
import json
import operator
import random
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import write
from PIL import Image, ImageFilter
from scipy.interpolate import interp1d
from scipy.spatial import KDTree
from skimage.transform import AffineTransform
from training_helpers import Catalog, config

import mrcnn_fastmask as fm

COUNT = 200  # so that the one image which is rendered afresh is rarely the one that differs
LAST = COUNT - 1
BLACK = np.zeros((40, 40, 3), np.uint8)


def square(side):
    masks = np.zeros((40, 40, 1), bool)
    masks[:side, :side] = True
    return masks, np.array([1])


class Plain(Catalog):
    def __init__(self, side=None):
        super().__init__()
        self.add_class("s", 1, "cat")
        for index in range(COUNT):
            self.add_image("s", index, None)
        self.prepare()
        self.give(side)

    def give(self, side):
        pass

    def load_image(self, image_id):
        return BLACK

    def load_mask(self, image_id):
        return square(self.side_of(image_id))


def keep(dataset, inputs=()):
    return fm.cached(dataset, inputs=lambda image_id: list(inputs))


def last_side(dataset):
    dataset.precache(1)
    return int(dataset.load_instances(LAST).boxes[0, 2])


class DefaultDict(Plain):
    def give(self, side):
        self.sides = collections.defaultdict(list, {LAST: [side]})

    def side_of(self, image_id):
        return max(self.sides[image_id], default=2)


class SortsInPlace(Plain):
    def give(self, side):
        self.sides = {index: [2, side if index == LAST else 2] for index in range(COUNT)}

    def side_of(self, image_id):
        self.sides[image_id].sort(reverse=True)
        return self.sides[image_id][0]


class Casts(Plain):
    def give(self, side):
        self.side = str(side)

    def side_of(self, image_id):
        self.side = int(self.side)
        return self.side if image_id == LAST else 2


class SetsDefaults(Plain):
    def give(self, side):
        self.sides = {LAST: side}

    def side_of(self, image_id):
        return self.sides.setdefault(image_id, 2)


class SetsDefaultsInTheEntry(Plain):
    def give(self, side):
        self.image_info[LAST]["side"] = side

    def side_of(self, image_id):
        return self.image_info[image_id].setdefault("side", 2)


class ClipsTheEntry(Plain):
    def give(self, side):
        for index, info in enumerate(self.image_info):
            info["xs"] = np.array([side if index == LAST else 2, 70])

    def side_of(self, image_id):
        xs = self.image_info[image_id]["xs"]
        xs[xs > 39] = 39
        return xs[0]


class ReadsItsKeyFrame(Plain):
    def give(self, side):
        self.image_info[LAST - 1]["side"] = side

    def side_of(self, image_id):
        return self.image_info[image_id - image_id % 2].get("side", 2)


@pytest.mark.parametrize(
    "kind",
    [DefaultDict, SortsInPlace, Casts, SetsDefaults, SetsDefaultsInTheEntry, ClipsTheEntry, ReadsItsKeyFrame],
)
def test_value_counts_as_it_was_given_and_equal_values_hit(kind):
    assert [last_side(keep(kind(side))) for side in (5, 7)] == [5, 7]
    assert keep(kind(7)).precache(1) == (0, COUNT)


def test_edit_of_a_table_that_the_code_writes_too_is_followed():
    dataset = keep(SetsDefaults(5))
    assert last_side(dataset) == 5
    dataset.sides[LAST] = 7
    assert last_side(dataset) == 7


class Options(dict):
    pass


def _parser(side):
    parser = configparser.ConfigParser()
    parser.read_dict({"masks": {"side": side}})
    return lambda: parser.getint("masks", "side")


def _subclass(side):
    options = Options()
    options.side = side
    return lambda: options.side


def _item_of(holder):
    return lambda: holder["side"]


HOLDERS = {
    "bound method": lambda side: functools.partial({"side": side}.get, "side"),
    "vectorize": lambda side: functools.partial(np.vectorize(lambda _: side), 0),
    "ConfigParser": _parser,
    "dict subclass": _subclass,
    "UserDict": lambda side: _item_of(collections.UserDict(side=side)),
    "ChainMap": lambda side: _item_of(collections.ChainMap({"side": side})),
    "mapping proxy": lambda side: _item_of(types.MappingProxyType({"side": side})),
}


class Held(Plain):
    def give(self, get):
        self.get = get

    def side_of(self, image_id):
        return int(self.get()) if image_id == LAST else 2


@pytest.mark.parametrize("holder", HOLDERS)
def test_value_inside_a_librarys_holder_counts(holder):
    assert [last_side(keep(Held(HOLDERS[holder](side)))) for side in (5, 7)] == [5, 7]


def test_sparse_matrix_counts():
    sparse = pytest.importorskip("scipy.sparse")
    matrices = [sparse.csr_matrix([[side]]) for side in (5, 7)]
    assert [last_side(keep(Held(lambda matrix=matrix: matrix[0, 0]))) for matrix in matrices] == [5, 7]


def test_function_that_autoreload_replaces_in_place_is_followed():
    def get():
        return 5

    dataset = keep(Held(get))
    assert last_side(dataset) == 5
    get.__code__ = (lambda: 7).__code__
    assert last_side(dataset) == 7


def test_what_a_memoised_reader_holds_of_an_old_file_does_not_poison_later_runs(tmp_path):
    path = write(tmp_path / "side.txt", "5")

    @functools.lru_cache(None)
    def read():
        return path.read_text()

    assert last_side(keep(Held(read), [path])) == 5
    write(path, "17")
    last_side(keep(Held(read), [path]))  # a notebook's cell, run again
    read.cache_clear()
    fm.sources.usercode.cache._first_seen.clear()  # as after a restart
    assert last_side(keep(Held(read), [path])) == 17


def test_coco_index_of_an_old_file_does_not_poison_later_runs(tmp_path):
    coco = pytest.importorskip("pycocotools.coco")

    def save(side):
        return write(tmp_path / "a.json", json.dumps({"annotations": [{"id": 1, "image_id": 1, "side": side}]}))

    def new_run():
        index = coco.COCO(str(tmp_path / "a.json"))
        return keep(Held(lambda: index.anns[1]["side"]), [tmp_path / "a.json"])

    save(5)
    dataset = new_run()
    assert last_side(dataset) == 5
    save(17)
    last_side(dataset)
    assert last_side(new_run()) == 17


@pytest.mark.parametrize("key", ["path", "depth_path"])
def test_file_that_the_entry_names_counts_though_it_is_not_declared(tmp_path, key):
    class Reads(Plain):
        local = threading.local()

        def load_image(self, image_id):
            path = self.image_info[image_id].get(key)
            self.local.side = int(path.read_text()) if path else 2
            return BLACK

        def side_of(self, image_id):
            return self.local.side

    for side in (5, 17):
        dataset = Reads()
        dataset.image_info[LAST][key] = write(tmp_path / "side.txt", str(side))
        assert last_side(keep(dataset)) == side


class Flips(Plain):
    """Images from `first` on are random."""

    def give(self, odds):
        self.first, self.share = odds

    def side_of(self, image_id):
        return 2 + (image_id >= self.first and random.random() < self.share)


@pytest.mark.parametrize("odds", [(LAST, 0.5), (0, 0.05)])
@pytest.mark.parametrize("seed", range(3))
def test_code_that_is_random_for_some_images_or_rarely_is_refused(odds, seed):
    random.seed(seed)
    with pytest.raises(fm.ConfigError, match="random"):
        keep(Flips(odds)).precache(1)


def test_loader_that_seeds_the_global_generator_is_safe_from_the_training_loops_draws():
    pytest.importorskip("cv2")
    threads = set()

    class Seeds(Plain):
        def side_of(self, image_id):
            threads.add(threading.current_thread())
            np.random.seed(image_id)
            return np.random.randint(5, 25)

    assert len(list(itertools.islice(fm.Batches(Seeds(), config(NUM_CLASSES=2), workers=2), 5))) == 5
    assert threads == {threading.current_thread()}


def test_users_code_may_wait_for_its_own_threads_that_use_a_cache():
    pytest.importorskip("cv2")
    pool = ThreadPoolExecutor(1)

    class Mosaic(Plain):
        def load_mask(self, image_id):
            return pool.submit(self.tiles.load_mask, image_id).result(timeout=20)

    dataset = Mosaic()
    dataset.tiles = keep(Casts(5))
    assert fm.Batches(dataset, config(NUM_CLASSES=2), shuffle=False)[0][0][4].any()


class ThroughAHelper(Plain):
    def give(self, side):
        self.image_info[3]["side"], self.image_info[LAST]["like"] = side, 3

    def own_side(self, image_id):
        return self.image_info[image_id].get("side", 2)

    def side_of(self, image_id):
        return self.own_side(self.image_info[image_id].get("like", image_id))


class ByAnotherId(ThroughAHelper):
    def side_of(self, image_id):
        image_id = self.image_info[image_id].get("like", image_id)
        return self.image_info[image_id].get("side", 2)


class BySearch(ThroughAHelper):
    def side_of(self, image_id):
        return max(info.get("side", 2) for info in self.image_info) if image_id == LAST else 2


class ByASlice(ThroughAHelper):
    def side_of(self, image_id):
        return self.image_info[3:4][0]["side"] if image_id == LAST else 2


class OnItsOwnThread(ThroughAHelper):
    def side_of(self, image_id):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(super().side_of, image_id).result()


@pytest.mark.parametrize("kind", [ThroughAHelper, ByAnotherId, BySearch, ByASlice, OnItsOwnThread])
def test_entry_of_another_image_counts_between_runs_and_within_one(kind):
    assert [last_side(keep(kind(side))) for side in (5, 7)] == [5, 7]
    original = kind(7)
    entries, dataset = original.image_info, keep(original)
    assert dataset.precache(1) == (0, COUNT)
    entries[3]["side"] = 9
    assert int(dataset.load_instances(LAST).boxes[0, 2]) == 9
    assert original.image_info is entries


def test_code_that_keeps_to_its_own_entry_renders_only_an_edited_image():
    def make(side):
        dataset = ThroughAHelper(side)
        del dataset.image_info[LAST]["like"]
        return keep(dataset)

    assert [make(side).precache(1) for side in (5, 7)] == [(COUNT, 0), (1, COUNT - 1)]


class GoesByTheId(Plain):
    def side_of(self, image_id):
        return 2 if image_id < LAST - 5 else 3


class PassesTheIdOn(Plain):
    def side_of(self, image_id):
        return self.row(at=image_id)

    def row(self, at):
        return [*[2] * (LAST - 5), *[3] * 6][at]


class GoesByTheEntry(Plain):
    def side_of(self, image_id):
        return 2 + self.image_info[image_id]["id"] % 30


@pytest.mark.parametrize("kind", [GoesByTheId, PassesTheIdOn, GoesByTheEntry])
def test_image_that_has_moved_keeps_its_result_only_if_the_code_would(kind):
    keep(kind()).precache(1)
    original = kind()
    del original.image_info[-21]
    original.prepare()
    dataset = keep(original)
    assert dataset.precache(1).rendered == (0 if kind is GoesByTheEntry else 20)
    assert [dataset.load_instances(i).boxes[0, 2] for i in range(LAST)] == list(map(original.side_of, range(LAST)))


def test_hidden_file_in_a_declared_folder_counts(tmp_path):
    dataset = keep(Held(lambda: (tmp_path / "in/.meta/.side").read_text()), [tmp_path / "in"])
    for side in (5, 7):
        write(tmp_path / "in/.meta/.side", str(side))
        assert last_side(dataset) == side


def _other_dataset(side):
    dataset = fm.FastMaskDataset()
    dataset.add_image("s", 0, None, side=side)
    return dataset


# How to make a library's object of a number, and how to get the number back.
OBJECTS = {
    "PIL image": (lambda side: Image.new("L", (2, 2), side), lambda image: image.getpixel((0, 0))),
    "PIL filter": (ImageFilter.GaussianBlur, lambda blur: blur.radius),
    "interp1d": (lambda side: interp1d([0, 1], [side, side]), lambda curve: curve(0)),
    "transform": (lambda side: AffineTransform(translation=(side, 0)), lambda move: move.params[0, 2]),
    "itemgetter": (operator.itemgetter, lambda get: get(range(10))),
    "poly1d": (lambda side: np.poly1d([side]), lambda curve: curve(0)),
    "BytesIO": (lambda side: io.BytesIO(bytes([side])), lambda file: file.getvalue()[0]),
    "builtin": ({5: min, 7: max}.get, lambda choose: choose(5, 7)),
    "ufunc": ({5: np.minimum, 7: np.maximum}.get, lambda choose: choose(5, 7)),
    "dict view": (lambda side: {0: side}.values(), max),
    "KDTree": (lambda side: KDTree([[side, 0]] * 40), lambda tree: tree.data[0, 0]),
    "dataset": (_other_dataset, lambda dataset: dataset.image_info[0]["side"]),
}


@pytest.mark.parametrize("name", OBJECTS)
def test_librarys_object_counts_by_content_and_an_equal_one_hits(name):
    make, read = OBJECTS[name]
    assert [last_side(keep(Held(functools.partial(read, make(side))))) for side in (5, 7)] == [5, 7]
    assert keep(Held(functools.partial(read, make(7)))).precache(1) == (0, COUNT)


def test_pool_that_the_code_holds_is_no_setting():
    class Pooled(Plain):
        def side_of(self, image_id):
            return self.pool.submit(int, 3).result()

    for expected in [(COUNT, 0), (0, COUNT)]:
        original = Pooled()
        with ThreadPoolExecutor(2) as original.pool:
            assert keep(original).precache(1) == expected


@pytest.mark.parametrize("is_large", [False, True])
def test_mapped_array_counts_by_its_part_and_its_content(tmp_path, monkeypatch, is_large):
    monkeypatch.setattr("mrcnn_fastmask.sources.usercode.digest._LARGE_MAP", 0 if is_large else 1 << 24)

    def side(row):
        return last_side(keep(Held(functools.partial(np.max, np.load(tmp_path / "a.npy", mmap_mode="r")[row]))))

    np.save(tmp_path / "a.npy", [[5], [7]])
    assert [side(0), side(1)] == [5, 7]
    np.save(tmp_path / "a.npy", [[9], [7], [0]])
    assert side(0) == 9


def test_object_that_cannot_be_looked_into_is_never_taken_for_another(caplog):
    images = [Image.new("L", (1, 1), side) for side in (5, 7)]
    getters = [functools.partial(lambda pixels: pixels[0, 0], image.load()) for image in images]
    assert [last_side(keep(Held(get))) for get in getters] == [5, 7]
    assert "this run only: the content of 'PixelAccess'" in caplog.text


@pytest.mark.parametrize("how", ["num_images", "image_from_source_map", "image_info"])
def test_number_of_images_counts_if_the_code_asks(how):
    class Asks(Plain):
        def side_of(self, image_id):
            return self.count() - 195 if self.image_info[image_id]["id"] == LAST else 2

    Asks.count = {
        "num_images": lambda self: self.num_images,
        "image_from_source_map": lambda self: len(self.image_from_source_map),
        "image_info": lambda self: len(self.image_info),
    }[how]
    longer = Asks()
    longer.add_image("s", COUNT, None)
    longer.prepare()
    assert [last_side(keep(dataset)) for dataset in (Asks(), longer)] == [5, 6]


def test_file_that_another_images_entry_names_counts(tmp_path):
    class Previous(Plain):
        def side_of(self, image_id):
            return int(self.image_info[3]["notes"].read_text()) if image_id == LAST else 2

    for side in (5, 17):
        dataset = Previous()
        dataset.image_info[3]["notes"] = write(tmp_path / "3.txt", str(side))
        assert last_side(keep(dataset)) == side
