"""RoIAlign of masks that are lists of rectangles, as one batched operation on the model's device.

RoIAlign is separable: a bin's value is the sum over the pixels of a row's weight times a column's. So a rectangle adds
(the weight of its rows) x (the weight of its columns), each of which is a difference of two cumulative weights.
"""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np
import torch

from ..core import ConfigError
from ..core.runs import places_in_groups
from .rectangles import Rectangles

_BLOCK = 64  # rectangles of one mask that are taken together
_BLOCKS_ON_A_CPU, _BLOCKS_ON_A_GPU = 48, 4096  # at once: weights that stay in the cache, or 120 MB of them
_DENSE_ONLY = 'Train it with masks="dense".'


class MasksForRois:
    """Stands in for the resized masks inside the model, and allows only what `project_masks_on_boxes` does to them.

    So torchvision's own loss runs unchanged, as does one of the user's that calls that function.
    """

    is_cuda = is_mps = is_xpu = is_quantized = False  # roi_align asks, to choose among implementations of its own

    def __init__(self, rectangles: Rectangles, device: torch.device) -> None:
        (self._shape, edges, counts), owners = rectangles, rectangles.owners()
        self.device = device
        starts = (np.cumsum(counts) - counts)[counts > 0]
        corners, extents = np.zeros((2, len(counts), 2), np.int64)
        corners[counts > 0] = np.minimum.reduceat(edges[:, :2], starts)
        extents[counts > 0] = np.maximum.reduceat(edges[:, 2:], starts) - corners[counts > 0]
        block_counts = -(-counts // _BLOCK)
        first_blocks = np.cumsum(block_counts) - block_counts
        blocks = np.zeros((block_counts.sum() * _BLOCK, 4), np.int32)  # what fills a block up has no area
        blocks[first_blocks[owners] * _BLOCK + places_in_groups(counts)] = edges - np.tile(corners, 2)[owners]
        self._blocks = torch.from_numpy(blocks.reshape(-1, _BLOCK, 4)).to(device)
        self._table = torch.from_numpy(np.column_stack([corners, extents, first_blocks, block_counts])).to(device)

    def __len__(self) -> int:
        return len(self._table)

    def __getitem__(self, index: object) -> MasksForRois:
        if not (isinstance(index, tuple) and index == (slice(None), None)):
            raise ConfigError(
                f"The model indexes its masks by {index!r}, which compact ones do not allow. {_DENSE_ONLY}"
            )
        return self

    def to(self, *args: object, **kwargs: object) -> MasksForRois:
        """The result takes the type of the RoIs in any case."""
        return self

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"The model uses `{name}` of its masks, which compact ones do not have. {_DENSE_ONLY}")

    @classmethod
    def __torch_function__(cls, function: Any, types: object, args: Any = (), kwargs: object = None) -> torch.Tensor:
        name = str(getattr(function, "__name__", function))
        if name.partition(".")[0] == "roi_align" and len(args) == 7 and not kwargs:
            masks, rois, scale, height, width, sampling_ratio, aligned = args
            if isinstance(masks, cls) and scale == 1 and height == width and sampling_ratio <= 0 and not aligned:
                with torch.autocast(rois.device.type if rois.is_cuda else "cpu", enabled=False):
                    return masks._aligned(rois.detach().float(), height)[:, None].to(rois.dtype)
        raise ConfigError(f"The model calls {name} on its masks in another way than torchvision does. {_DENSE_ONLY}")

    def _aligned(self, rois: torch.Tensor, side: int) -> torch.Tensor:
        """`[R, side, side]`, for rows of `(mask, x1, y1, x2, y2)`."""
        result = rois.new_zeros((len(rois), side, side))
        if not len(rois):
            return result
        own, boxes_yx = self._table[rois[:, 0].long()], rois[:, 1:].view(-1, 2, 2).flip(2)
        lengths = (boxes_yx[:, 1] - boxes_yx[:, 0]).clamp(min=1)
        samples = (lengths / side).ceil()  # of each bin, along each axis
        # The one wait for the device.
        most_samples, extent, pairs = torch.stack([samples.max().long(), own[:, 2:4].max(), own[:, 5].sum()]).tolist()
        weights = self._weights_before(boxes_yx[:, 0], lengths / side, samples, own[:, :2], side, most_samples, extent)
        # Each pair of an RoI and a block of its mask.
        roi = torch.repeat_interleave(own[:, 5], output_size=pairs)
        block = torch.arange(pairs, device=rois.device) + (own[:, 4] + own[:, 5] - own[:, 5].cumsum(0))[roi]
        tables = torch.arange(2 * len(rois), device=rois.device).view(-1, 1, 2).repeat(1, 1, 2) * weights.shape[2]
        step = _BLOCKS_ON_A_CPU if rois.device.type == "cpu" else _BLOCKS_ON_A_GPU
        for at in range(0, pairs, step):
            some = slice(at, at + step)
            rows = (self._blocks.index_select(0, block[some]) + tables[roi[some]]).permute(2, 0, 1).flatten()
            found = weights.view(-1, side).index_select(0, rows).view(2, 2, -1, _BLOCK, side)
            down, across = found[1].sub_(found[0])
            result.index_add_(0, roi[some], down.transpose(1, 2) @ across)
        return result.clamp_(0, 1)

    def _weights_before(
        self,
        starts: torch.Tensor,
        bins: torch.Tensor,
        samples: torch.Tensor,
        corners: torch.Tensor,
        side: int,
        most_samples: int,
        extent: int,
    ) -> torch.Tensor:
        """`[R, 2, extent + 2, side]`: each bin's weight on the rows, or columns, before each one of the mask's box.

        The tensors are `[R, 2]`, down and across: where the RoI starts, and the size and the samples of its bins.
        """
        starts, bins, samples, corners = (part[:, :, None, None] for part in (starts, bins, samples, corners))
        lengths = torch.tensor(self._shape, dtype=bins.dtype).to(bins.device, non_blocking=True)[:, None, None]
        steps = torch.arange(max(side, most_samples), dtype=bins.dtype, device=bins.device)
        sample = steps[:most_samples, None]
        places = starts + steps[:side] * bins + (sample + 0.5) * bins / samples
        shares = ((sample < samples) & (places >= -1) & (places <= lengths)) / samples
        places = torch.minimum(places.clamp_(min=0), lengths - 1)
        low = places.floor()
        second = (places - low) * shares
        first_row = low.long() - (corners - 1)
        weights = bins.new_zeros((len(bins), 2, extent + 2, side))
        weights.scatter_add_(2, first_row.clamp(0, extent + 1), shares - second)
        weights.scatter_add_(2, (first_row + 1).clamp_(0, extent + 1), second)
        return weights.cumsum_(2)
