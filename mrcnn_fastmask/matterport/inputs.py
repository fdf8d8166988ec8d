"""The host's seven input arrays, and writing one sample into them."""

from __future__ import annotations

from typing import Any, NamedTuple, Sequence

import numpy as np

from ..core import Bools, DTypeLike, Floats, Instances, Ints, memory
from ..transforms.normalization import write_scaled
from . import rpn
from .anchors import Anchors
from .mini_masks import mini_mask
from .sample import Sample
from .trainer import Settings


class Inputs(NamedTuple):
    """In the order that the model takes them. The first axis is the batch."""

    images: Floats
    image_meta: Floats
    rpn_match: Ints
    rpn_bbox: Floats
    gt_class_ids: Ints
    gt_boxes: Ints
    gt_masks: Bools


class BatchBuilder:
    """Builds batches for one config."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.anchors = Anchors(settings)

    def layout(self, shape_hw: tuple[Any, Any]) -> list[tuple[tuple[Any, ...], DTypeLike]]:
        """The shape and dtype of each input, for images of `shape_hw`."""
        settings = self.settings
        batch, most = settings.batch_size, settings.max_instances
        return [
            ((batch, *shape_hw, settings.channels), np.float32),
            ((batch, 12 + settings.num_classes), np.float64),
            ((batch, self.anchors.count, 1), np.int32),
            ((batch, settings.train_anchors, 4), np.float64),
            ((batch, most), np.int32),
            ((batch, most, 4), np.int32),
            ((batch, *(settings.mini_mask_shape or shape_hw), most), np.bool_),
        ]

    def allocate(self, shape_hw: tuple[int, int]) -> Inputs:
        """New arrays, all zero but for the images."""
        return Inputs(*(memory.allocate(*spec, zeroed=index > 0) for index, spec in enumerate(self.layout(shape_hw))))

    def write(
        self, inputs: Inputs, slot: int, sample: Sample, active_classes: Sequence[int], rng: np.random.Generator
    ) -> None:
        """Fill one slot of a batch."""
        settings, plan, instances = self.settings, sample.plan, sample.instances
        self.write_image(inputs.images[slot], sample)
        meta = inputs.image_meta[slot]
        meta[:12] = (sample.image_id, *sample.original_shape, *plan.shape, settings.channels, *plan.window, plan.scale)
        meta[12:][list(active_classes)] = 1

        targets = rpn.targets(self.anchors, instances.boxes, instances.class_ids, settings, rng)
        inputs.rpn_match[slot, targets.positives] = 1
        inputs.rpn_match[slot, targets.negatives] = -1
        inputs.rpn_bbox[slot, : len(targets.deltas)] = targets.deltas

        self.write_instances(inputs, slot, instances, rng)

    def write_instances(self, inputs: Inputs, slot: int, instances: Instances, rng: np.random.Generator) -> None:
        """Class ids, boxes and masks. As in the host, a surplus is dropped after the anchors have seen it."""
        settings = self.settings
        if len(instances) > settings.max_instances:
            instances = instances.select(rng.permutation(len(instances))[: settings.max_instances].tolist())
        inputs.gt_class_ids[slot, : len(instances)] = instances.class_ids
        inputs.gt_boxes[slot, : len(instances)] = instances.boxes
        masks = inputs.gt_masks[slot]
        for index, ((y1, x1, y2, x2), crop) in enumerate(zip(instances.boxes.tolist(), instances.crops)):
            if settings.mini_mask_shape is None:
                masks[y1:y2, x1:x2, index] = crop
            else:
                masks[:, :, index] = mini_mask(crop, settings.mini_mask_shape)

    def write_image(self, out: Floats, sample: Sample) -> None:
        """Subtract the mean. Padding is black, and is written only where the image is not."""
        offset = -self.settings.mean_pixel
        y1, x1, y2, x2 = sample.filled
        black = np.tile(offset.astype(np.float32), (out.shape[1], 1))
        out[:y1] = out[y2:] = black
        out[y1:y2, :x1], out[y1:y2, x2:] = black[:x1], black[x2:]
        write_scaled(sample.pixels, np.ones(1), offset, out[y1:y2, x1:x2])
