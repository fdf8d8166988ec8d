"""A source with only its five members is a dataset like any other."""

from pathlib import Path

import numpy as np
import pytest
from training_helpers import assert_same_batch, config, scenes

import mrcnn_fastmask as fm
from mrcnn_fastmask import tfdata
from mrcnn_fastmask.core import ImageInfo, Sample, Source
from mrcnn_fastmask.dataset.view import SourceDataset


class InMemory(Source):
    classes = ("BG", "cat", "dog")

    def __init__(self, items):
        self.samples = [Sample(image, fm.Instances.from_dense(masks, ids)) for image, masks, ids in items]

    def __len__(self):
        return len(self.samples)

    def info(self, index):
        return ImageInfo(f"scene {index}", "s", index, [0, 1, 2], f"scene {index}")

    def instances(self, index):
        return self.samples[index].instances

    def __getitem__(self, index):
        return self.samples[index]


def test_every_consumer_takes_it_without_a_dense_mask(tmp_path, monkeypatch):
    pytest.importorskip("cv2")
    plain = scenes(4)
    dataset = SourceDataset(InMemory(plain.items))
    assert (dataset.class_names, dataset.source_class_ids["s"]) == (plain.class_names, [0, 1, 2])
    np.testing.assert_array_equal(dataset.load_mask(2)[0], plain.load_mask(2)[0])
    np.testing.assert_array_equal(dataset.load_image(2), plain.load_image(2))
    monkeypatch.delattr(fm.Instances, "to_dense")
    assert_same_batch(
        fm.Batches(dataset, config(), seed=0, cache_images="memory")[3], fm.Batches(plain, config(), seed=0)[3]
    )
    assert not fm.compare(plain, dataset).findings
    assert "scene 3" in dataset.validate(config()).to_html()
    shards = [tfdata.write_tfrecords(one, tmp_path / str(id(one))).shards[0] for one in (plain, dataset)]
    assert len({Path(shard).read_bytes() for shard in shards}) == 1


def test_edits_to_the_dataset_are_obeyed():
    plain = scenes(4)
    dataset = SourceDataset(InMemory(plain.items))
    dataset.image_info = dataset.image_info[2:]
    dataset.prepare()
    assert [areas.tolist() for areas in dataset.validate().areas] == [
        m.sum(axis=(0, 1)).tolist() for _, m, _ in plain.items[2:]
    ]
