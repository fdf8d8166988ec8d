"""torchvision's Mask R-CNN as a `Detector`."""

from __future__ import annotations

import contextlib
from typing import Any, Hashable, Iterator, Sequence

import torch
from torchvision.models.detection import roi_heads

from ..core import Array, Instances
from ..matterport.hosts import replaced
from ..sources.detectors import Detector
from ..transforms import pasting
from . import models
from .items import check_pixels, planes_of

_ON_A_GPU = 4  # images at once


class TorchDetector(Detector):
    """Only images of one size share a batch, since padding changes what the model finds."""

    settings = ("box_detections_per_img", "box_score_thresh")

    def __init__(self, model: torch.nn.Module) -> None:
        self._model = network = models.mask_rcnn_in(model)
        self._weight = next(network.parameters())
        self.batch_size, self.num_classes = _ON_A_GPU if self._weight.is_cuda else 1, models.num_classes_of(network)
        self.most, self.threshold = network.roi_heads.detections_per_img, network.roi_heads.score_thresh

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        transform, postprocess = self._model.transform, self._model.transform.postprocess

        def without_pasting(results: list[dict[str, Any]], *sizes: object) -> object:
            for result in results:
                result["small_masks"] = result.pop("masks")
            return postprocess(results, *sizes)

        with models.evaluating(self._model), replaced(vars(transform), "postprocess", without_pasting):
            yield

    def prepare(self, image: Array, name: str) -> tuple[Hashable, torch.Tensor]:
        check_pixels(image, models.channels_of(self._model), name)
        return image.shape, torch.from_numpy(planes_of(image, (image.shape[0], image.shape[1])))

    def run(self, inputs: Sequence[torch.Tensor]) -> Sequence[Any]:
        results = self._model([image.to(self._weight) for image in inputs])
        shape = tuple(inputs[0].shape[1:])
        return [
            ([result[key].cpu() for key in ("small_masks", "boxes", "labels", "scores")], shape) for result in results
        ]

    def finish(self, output: Any) -> tuple[Instances, int]:
        (masks, boxes_xy, labels, scores), shape = output
        boxes = roi_heads.expand_boxes(boxes_xy, (masks.shape[-1] + 2) / masks.shape[-1]).long().numpy()
        boxes = boxes[:, [1, 0, 3, 2]] + (0, 0, 1, 1)  # it takes a box to end on its last pixel
        small, scores = masks[:, 0].float().numpy(), scores.float().numpy()
        return pasting.pasted(small, boxes, labels.numpy(), scores, shape, pasting.TORCHVISION), len(boxes)
