"""The cache of a user's code gives what the code itself would, in this run and in later ones."""

import importlib
import itertools
import json
import pickle
import random
import sys
import textwrap
import threading

import numpy as np
import pytest
from helpers import TWO, add_labelled, label_config, photo, write
from training_helpers import Catalog, assert_same_batch, config

import mrcnn_fastmask as fm

COUNT = 6
LAST, SHELF = None, {}


def square(side):
    masks = np.zeros((40, 40, 1), bool)
    masks[:side, :side] = True
    return masks, np.array([1])


class Base(Catalog):
    def __init__(self):
        super().__init__()
        self.add_class("s", 1, "cat")
        self.add_class("s", 2, "dog")
        for index in range(COUNT):
            self.add_image("s", index, None)
        self.prepare()

    def load_image(self, image_id):
        return photo((40, 40), image_id)


def sides(dataset):
    return [int(dataset.load_instances(index).boxes[0, 2]) for index in range(COUNT)]


def keep(dataset):
    return fm.cached(dataset, inputs=lambda image_id: [])


class ThroughAMethod(Base):
    last = 0

    def remember(self, image_id):
        self.last = image_id

    def load_image(self, image_id):
        self.remember(image_id)
        return super().load_image(image_id)

    def load_mask(self, image_id):
        return square(self.last + 2)


class ThroughADict(Base):
    def __init__(self):
        self.state = {"last": 0, "extra": 2}
        super().__init__()

    def load_image(self, image_id):
        self.state["last"] = image_id
        return super().load_image(image_id)

    def load_mask(self, image_id):
        return square(self.state["last"] + self.state["extra"])


class ThroughAGlobal(Base):
    def load_image(self, image_id):
        global LAST
        LAST = square(image_id + 2)
        return super().load_image(image_id)

    def load_mask(self, image_id):
        return LAST


class ThroughAShelf(Base):
    def load_image(self, image_id):
        shelf = SHELF
        shelf[image_id] = square(image_id + 2)
        return super().load_image(image_id)

    def load_mask(self, image_id):
        return SHELF.pop(image_id)


class Cursor:
    position = 0

    def seek(self, position):
        self.position = position


class ThroughAHelper(Base):
    def __init__(self):
        self.cursors = [Cursor()]
        super().__init__()

    def load_image(self, image_id):
        self.cursors[0].seek(image_id)
        return super().load_image(image_id)

    def load_mask(self, image_id):
        return square(self.cursors[0].position + 2)


class ThroughTheEntry(Base):
    def load_image(self, image_id):
        self.image_info[image_id]["side"] = image_id + 2
        return super().load_image(image_id)

    def load_mask(self, image_id):
        return square(self.image_info[image_id]["side"])


class ThroughABuffer(Base):
    def __init__(self):
        self.buffer = np.zeros((1000, 1000, 3), np.uint8)
        super().__init__()

    def load_image(self, image_id):
        np.copyto(self.buffer, image_id)
        return super().load_image(image_id)

    def load_mask(self, image_id):
        return square(self.buffer[0, 0, 0] + 2)


HAND_OVERS = [
    ThroughAMethod,
    ThroughADict,
    ThroughAGlobal,
    ThroughAShelf,
    ThroughAHelper,
    ThroughTheEntry,
    ThroughABuffer,
]


@pytest.mark.parametrize("kind", HAND_OVERS)
def test_what_load_image_hands_over_is_cached_for_its_own_image(kind, caplog):
    for counts in [(COUNT, 0), (0, COUNT), (0, COUNT)]:
        dataset = keep(kind())
        assert dataset.precache() == counts
        assert sides(dataset) == list(range(2, 2 + COUNT))
    assert [areas.tolist() for areas in dataset.validate().areas] == [[side**2] for side in sides(dataset)]
    assert not caplog.records


@pytest.mark.parametrize("kind", HAND_OVERS)
@pytest.mark.parametrize(("wrap", "cache_images"), [(False, False), (False, "memory"), (True, "disk")])
def test_what_load_image_hands_over_reaches_the_batch(kind, wrap, cache_images):
    pytest.importorskip("cv2")
    trainer = config(IMAGE_MIN_DIM=40, IMAGE_MAX_DIM=40)
    batches = fm.Batches(keep(kind()) if wrap else kind(), trainer, seed=0, cache_images=cache_images)
    for inputs, _ in itertools.islice(batches, 3 * COUNT):
        assert inputs[5][0, 0, 2] == inputs[1][0, 0] + 2


def test_hand_over_to_render_mask_and_to_an_overridden_load_mask():
    for method in ("render_mask", "load_mask"):
        members = {"load_image": lambda self, i: ThroughAGlobal().load_image(i), method: ThroughAGlobal.load_mask}
        dataset = type("Mine", (fm.FastMaskDataset,), members)()
        vars(dataset).update(vars(Base()))
        assert sides(dataset) == list(range(2, 2 + COUNT))


def test_setting_beside_a_hand_over_still_counts():
    dataset = keep(ThroughADict())
    sides(dataset)
    dataset.state["extra"] = 5
    assert sides(dataset) == list(range(5, 5 + COUNT))


def test_masks_made_of_the_photo_follow_its_pixels(tmp_path):
    class Alpha(Base):
        def load_image(self, image_id):
            self.pixels = np.load(self.image_info[image_id]["path"])
            return self.pixels

        def load_mask(self, image_id):
            return square(self.pixels.max())

    for last in (3, 9):
        dataset = Alpha()
        for info, side in zip(dataset.image_info, [3] * (COUNT - 1) + [last]):
            info["path"] = write(tmp_path / f"{info['id']}.npy", np.full((40, 40, 3), side, np.uint8))
        assert sides(keep(dataset)) == [3] * (COUNT - 1) + [last]


def test_load_image_may_ask_for_its_own_masks():
    class Painted(fm.FastMaskDataset):
        def load_image(self, image_id):
            return self.load_mask(image_id)[0].repeat(3, axis=2) * np.uint8(255)

        def render_mask(self, image_id):
            return square(image_id + 2)

    dataset = Painted()
    vars(dataset).update(vars(Base()))
    assert [int(dataset.load_image(index)[:, 0, 0].sum()) // 255 for index in range(COUNT)] == sides(dataset)
    assert sides(dataset) == list(range(2, 2 + COUNT))


def test_coin_that_load_image_tosses_for_both_is_refused():
    class Flips(Base):
        def load_image(self, image_id):
            self.flip = random.random() < 0.5
            return super().load_image(image_id)

        def load_mask(self, image_id):
            return square(2 + self.flip)

    for seed in range(8):
        random.seed(seed)
        with pytest.raises(fm.ConfigError, match="random"):
            keep(Flips()).load_mask(0)


def test_change_that_cannot_be_traced_to_the_code_is_a_miss(caplog):
    def put(box, value):
        box[0] = value

    class Hidden(Base):
        inbox = [0]

        def load_image(self, image_id):
            put(self.inbox, self.inbox[0] // 10 * 10 + 10 + image_id)
            return super().load_image(image_id)

        def load_mask(self, image_id):
            return square(self.inbox[0] % 10 + 2)

    assert sides(keep(Hidden())) == list(range(2, 2 + COUNT))
    assert ["not cached" in record.message and "inbox" in record.message for record in caplog.records] == [True]


WAYS_TO_A_CONSTANT = {
    "dotted": ("import {0}.settings", "{0}.settings.SIDE"),
    "getattr": ("from {0} import settings", "getattr(settings, 'SIDE')"),
    "computed name": ("from {0} import settings", "getattr(settings, 'side'.upper())"),
    "vars": ("from {0} import settings", "vars(settings)['SIDE']"),
    "argument": ("from {0} import settings\ndef side_of(module): return module.SIDE", "side_of(settings)"),
    "attribute": ("from {0} import settings\nBase.module = settings", "self.module.SIDE"),
    "inner import": ("def side():\n    import {0}.settings\n    return {0}.settings.SIDE", "side()"),
    "inner from": ("def side():\n    from {0}.settings import SIDE\n    return SIDE", "side()"),
    "inner relative": ("def side():\n    from . import settings as s\n    return s.SIDE", "side()"),
    "import_module": ("import importlib", "importlib.import_module('{0}.' + 'settings').SIDE"),
    "globals": ("from {0}.settings import SIDE", "globals()['side'.upper()]"),
}


@pytest.mark.parametrize("way", WAYS_TO_A_CONSTANT)
def test_constant_is_followed_however_it_is_reached(tmp_path, monkeypatch, way):
    """It changes the last image alone, so that a fresh render of another cannot tell."""
    package, (head, expression) = "project_" + way.replace(" ", "_"), WAYS_TO_A_CONSTANT[way]
    code = f"""
        class Mine(Base):
            def load_mask(self, image_id):
                return square({expression} if image_id == 199 else 2)
    """
    base = f"from {__name__} import Base as Plain, square\nclass Base(Plain): pass\n"
    write(tmp_path / package / "__init__.py", "")
    write(tmp_path / package / "data.py", base + (head + textwrap.dedent(code)).format(package))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def new_run(side):
        write(tmp_path / package / "settings.py", f"SIDE = {side}")
        for name in [name for name in sys.modules if name.startswith(package)]:
            monkeypatch.delitem(sys.modules, name)
        dataset = importlib.import_module(f"{package}.data").Mine()
        for index in range(COUNT, 200):
            dataset.add_image("s", index, None)
        dataset.prepare()
        return keep(dataset)

    for side in (5, 7):
        dataset = new_run(side)
        dataset.precache(1)
        assert dataset.load_instances(199).boxes[0, 2] == side
    sys.modules[f"{package}.{'data' if way == 'globals' else 'settings'}"].SIDE = 9
    assert dataset.load_instances(199).boxes[0, 2] == 9


class Paused(Base):
    """Another thread runs `interference` in the middle of one call."""

    interference = threading.local()

    def __init__(self):
        self.side, self.options, self.skipped, self.calls = 3, {"extra": 0}, set(), 0
        super().__init__()

    def resize(self, side):
        self.side = side

    def load_mask(self, image_id):
        self.calls += 1
        side = self.side + self.options["extra"] + len(self.skipped)
        for action in vars(self.interference).pop(str(image_id), ()):
            thread = threading.Thread(target=action, args=[self])
            thread.start()
            thread.join()
        return square(side)


@pytest.mark.parametrize("during", [0, 4])
@pytest.mark.parametrize(
    "action",
    [
        lambda dataset: dataset.resize(dataset.side + 1),
        lambda dataset: dataset.options.update(extra=dataset.options["extra"] + 1),
        lambda dataset: dataset.skipped.add(len(dataset.skipped)),
    ],
)
def test_setting_that_another_thread_changes_in_mid_call_is_no_counter(action, during):
    old = Paused()
    dataset = keep(old)
    vars(Paused.interference)[str(during)] = [action]
    sides(dataset)
    assert sides(dataset) == [4] * COUNT
    action(old)
    assert sides(dataset) == [5] * COUNT
    assert sides(keep(Paused())) == [3] * COUNT


def test_what_was_computed_from_an_old_setting_does_not_poison_later_runs():
    class Lazy(Base):
        scale, table = 1, None

        def load_mask(self, image_id):
            if self.table is None:
                self.table = [2] * (COUNT - 1) + [2 * self.scale]
            return square(self.table[image_id])

    dataset = keep(Lazy())
    sides(dataset)
    dataset.scale = 3
    sides(dataset)
    for _ in range(5):
        later = Lazy()
        later.scale = 3
        assert sides(keep(later))[-1] == 6


def test_number_that_is_computed_on_first_use_and_then_set_is_followed():
    class Lazy(Base):
        side = None

        def load_mask(self, image_id):
            self.side = self.side or 4
            return square(self.side)

    dataset = keep(Lazy())
    assert sides(dataset) == [4] * COUNT
    dataset.side = 6
    assert sides(dataset) == [6] * COUNT


def test_train_and_val_that_share_a_global_both_stay_cached():
    train, val = keep(ThroughAGlobal()), fm.cached(ThroughAGlobal(), inputs=lambda image_id: [], version=2)
    for counts in [(COUNT, 0), (0, COUNT)]:
        assert [train.precache(), val.precache()] == [counts] * 2


@pytest.mark.parametrize("cache_images", ["memory", "disk"])
@pytest.mark.parametrize("wrap", [False, True])
def test_batches_over_a_users_class_can_be_pickled(wrap, cache_images):
    pytest.importorskip("cv2")
    batches = fm.Batches(keep(ThroughADict()) if wrap else ThroughADict(), config(), seed=0, cache_images=cache_images)
    expected = [batches[index] for index in range(3)]
    copy = pickle.loads(pickle.dumps(batches))
    for index, batch in enumerate([*expected, *(batches[index] for index in range(3, 8))]):
        assert_same_batch(copy[index], batch)


def test_cache_images_leaves_the_photo_to_the_users_load_image(tmp_path):
    pytest.importorskip("cv2")
    add_labelled(tmp_path, "a")
    dataset = fm.load_dataset(label_config(tmp_path))
    write(tmp_path / "images/a.png", json.dumps(photo(TWO.shape).tolist()))
    dataset.load_image = lambda image_id: np.uint8(json.loads((tmp_path / "images/a.png").read_text()))
    assert_same_batch(
        fm.Batches(dataset, config(), seed=0, cache_images="memory")[0], fm.Batches(dataset, config(), seed=0)[0]
    )
