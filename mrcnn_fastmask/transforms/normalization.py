"""From pixels to the float32 that a network takes, at the speed of writing it."""

from __future__ import annotations

import functools

import numpy as np

from ..core import Array, ArrayLike, ConfigError, Floats, memory

_BLOCK_VALUES = 1 << 15  # a block of float32 that stays in the processor's cache between its three passes


def normalize(
    image: ArrayLike, mean: ArrayLike, std: ArrayLike, scale: float = 1 / 255, channels_first: bool = False
) -> Floats:
    """`(image * scale - mean) / std` as a new array.

    Args:
        image: `[H, W, C]`, `[B, H, W, C]`, or grey `[H, W]`.
        mean, std: One number, or one for each channel.
        channels_first: Return `[C, H, W]` or `[B, C, H, W]`. Input that already has that layout is taken too.

    Returns:
        float32, in the image's shape unless `channels_first` is set.

    Raises:
        ConfigError: The image is not numbers of such a shape, `mean` or `std` does not fit it, or a `std` is 0.

    Example:
        >>> fm.normalize([[[0, 255]]], mean=[0.5, 0.5], std=0.25).tolist()
        [[[-2.0, 2.0]]]
    """
    pixels, means, stds = np.asarray(image), np.ravel(mean).astype(float), np.ravel(std).astype(float)
    if pixels.ndim not in (2, 3, 4) or pixels.dtype.kind not in "biuf":
        raise ConfigError(f"The image is {pixels.dtype} of shape {pixels.shape}. Pass numbers as [H, W, C].")
    batch = pixels[None, :, :, None] if pixels.ndim == 2 else pixels[None] if pixels.ndim == 3 else pixels
    given = max(means.size, stds.size)
    if channels_first and given > 1 and batch.shape[3] != given == batch.shape[1]:
        batch = batch.transpose(0, 2, 3, 1)
    count, height, width, channels = batch.shape
    if not {means.size, stds.size} <= {1, channels} or not stds.all():
        raise ConfigError(
            f"The image has shape {pixels.shape}, with mean {means.tolist()} and std {stds.tolist()}. "
            "Give one number or one for each channel of the last axis, and no std of 0."
        )
    gain, offset = (np.broadcast_to(values, channels) for values in (scale / stds, -means / stds))
    shape = (count, channels, height, width) if channels_first else batch.shape
    out: Floats = memory.allocate(shape, np.float32, zeroed=False)
    for source, target in zip(batch, out):
        if channels_first:
            for channel in range(channels):
                one = slice(channel, channel + 1)
                write_scaled(source[:, :, one], gain[one], offset[one], target[channel, :, :, None])
        else:
            write_scaled(source, gain, offset, target)
    return out if pixels.ndim == 4 else out[0] if pixels.ndim == 3 else out.reshape(pixels.shape)


def write_scaled(image: Array, gain: Array, offset: Array, out: Floats) -> None:
    """`out[:] = image * gain + offset`, for `[H, W, C]` arrays and C coefficients. `out`'s rows are contiguous.

    Broadcasting over a last axis of 3 runs NumPy's inner loop on 3 values at a time. So the coefficients are
    tiled over a block of rows, and the rows are taken as flat.
    """
    height, width, channels = image.shape
    if not image.size:
        return
    step = max(1, min(_BLOCK_VALUES // (width * channels), height))
    gains, offsets = (_tiled(tuple(values.tolist()), step, width) for values in (gain, offset))
    has_gain = (gain != 1).any()
    rows = out.reshape(height, width * channels)
    for top in range(0, height, step):
        out[top : top + step] = image[top : top + step]
        block = rows[top : top + step]
        if has_gain:
            block *= gains[: len(block)]
        block += offsets[: len(block)]


@functools.lru_cache(maxsize=16)
def _tiled(values: tuple[float, ...], rows: int, width: int) -> Floats:
    return np.tile(np.tile(np.array(values, np.float32), width), (rows, 1))
