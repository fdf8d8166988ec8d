"""Photos: their size and orientation without decoding, and their pixels in either frame."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import io
from typing import IO, TYPE_CHECKING, Callable, Iterator, NamedTuple, TypeVar, cast

import numpy as np
import PIL
from PIL import Image

from ..core import Array, Photo, bad_data, limits, memory
from ..runtime import extras
from . import files

if TYPE_CHECKING:
    from PIL.ImageFile import ImageFile

T = TypeVar("T")

EXTENSIONS = frozenset(".bmp .gif .jfif .jp2 .jpe .jpeg .jpg .pgm .png .ppm .tif .tiff .webp".split())

_ORIENTATION, _WIDTH, _HEIGHT, _BITS = 274, 256, 257, 258  # TIFF and EXIF tags
# EXIF orientation -> (swap the axes, then step along rows, step along columns) to turn a photo upright.
_TURNS = {
    1: (False, 1, 1),
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}
# These close a compressed TIFF's descriptor twice, and the second time it may be another thread's file.
_CLOSES_TIFFS_TWICE = PIL.__version__.startswith("9.")
_is_exempt = contextvars.ContextVar("is_exempt", default=False)


class Header(NamedTuple):
    """A photo's size as stored, and the EXIF orientation that viewers apply to it."""

    height: int
    width: int
    orientation: int

    def shape(self, upright: bool) -> tuple[int, int]:
        """`(height, width)` in the upright frame or in the stored one."""
        return (self.width, self.height) if upright and self.orientation > 4 else (self.height, self.width)


@contextlib.contextmanager
def opened(path: str, extract: Callable[[], bytes] | None = None) -> Iterator[ImageFile]:
    """Open an image file, or the one that `extract` gets out of it. What goes wrong inside names the file."""
    with files.reading(path), contextlib.ExitStack() as stack:
        file: IO[bytes] = io.BytesIO(extract()) if extract else stack.enter_context(open(path, "rb"))
        try:
            image = Image.open(file)
        except (Image.DecompressionBombError, Image.DecompressionBombWarning):
            stack.callback(_is_exempt.reset, _exemption().set(True))
            image = Image.open(file)
        limits.check(image.width * image.height, limits.PIXELS, "pixels", path)
        if _CLOSES_TIFFS_TWICE and image.format == "TIFF" and image.info.get("compression") != "raw":
            image = Image.open(io.BytesIO(encoded(image)))
        yield image


@functools.lru_cache(maxsize=None)
def _exemption() -> contextvars.ContextVar[bool]:
    """Pillow's limit is below real aerial images, and is one setting for the process, which other code relies on.

    So the setting stays, and its check learns to pass over the calls that are made inside `opened`.
    """
    check = Image._decompression_bomb_check
    vars(Image)["_decompression_bomb_check"] = lambda *args, **options: _is_exempt.get() or check(*args, **options)
    return _is_exempt


def tiff_tag(image: Image.Image, tag: int, default: T) -> T:
    """The value of one of a TIFF's tags. Other images have none."""
    return cast(T, getattr(image, "tag_v2", {}).get(tag, default))


def header_of(image: ImageFile) -> Header:
    """The header of an image that Pillow has opened and not yet decoded."""
    height, width, orientation = image.height, image.width, 1
    if image.format == "TIFF":  # Pillow's idea of a turned TIFF's size depends on its version
        height, width, orientation = (tiff_tag(image, tag, 1) for tag in (_HEIGHT, _WIDTH, _ORIENTATION))
    elif image.info.get("exif"):  # not getexif(), which decodes a whole PNG
        exif = Image.Exif()
        with contextlib.suppress(Exception):  # viewers ignore broken EXIF too
            exif.load(image.info["exif"])
            orientation = exif.get(_ORIENTATION, 1)
    return Header(height, width, int(orientation) if orientation in _TURNS else 1)


@files.cached_until_changed
def header(path: str, extract: Callable[[], bytes] | None = None) -> Header:
    """The header of an image file, or of the one that `extract` gets out of it."""
    with opened(path, extract) as image:
        return header_of(image)


def has_deep_colour(image: Image.Image) -> bool:
    """Whether the channels have more than 8 bits, of which Pillow would keep only the high byte."""
    if len(image.getbands()) == 1:
        return False
    if image.format == "TIFF":
        return bool(np.max(tiff_tag(image, _BITS, 8)) > 8)
    arguments = next((tile[3] for tile in getattr(image, "tile", None) or ()), "")
    if image.format == "PPM" and isinstance(arguments, tuple):
        return isinstance(arguments[-1], int) and arguments[-1] > 255
    return image.format == "PNG" and ";16" in str(arguments)


def check(photo: Photo) -> None:
    """Raise what `read` would. A JPEG is decoded at an eighth of its size, which still reads all of it."""
    with opened(photo.path, photo.extract) as image:
        if image.draft(None, (1, 1)) is None:
            decode(image, photo.path, photo.upright)
        else:
            image.load()


def read(photo: Photo) -> Array:
    """`[H, W, 3]`, possibly read-only. 8-bit files give uint8; deeper ones keep their values."""
    with opened(photo.path, photo.extract) as image:
        return decode(image, photo.path, photo.upright)


def shape_of(photo: Photo) -> tuple[int, int]:
    """The `(height, width)` that `read` gives, without decoding."""
    return (header(photo.path, photo.extract) if photo.extract else header(photo.path)).shape(photo.upright)


def decode(image: ImageFile, path: str, upright: bool) -> Array:
    """`read` for an image that is already open."""
    if image.format == "TIFF" and getattr(image, "n_frames", 1) > 1 and not _is_pyramid(image):
        raise bad_data(
            "multi-page",
            path,
            "The TIFF has several pages, so it is a volume or a series and not one image.",
            "Save each page as a file of its own.",
        )
    swap, down, across = _TURNS[header_of(image).orientation]
    if has_deep_colour(image):
        pixels = _decode_deep_colour(image, path)
    else:
        pixels = _decode_jpeg(image) if image.format in ("JPEG", "MPO") else _decode_with_pillow(image)
        if image.format == "TIFF":  # Pillow has turned it upright
            if upright:
                return pixels
            pixels = pixels[::down, ::across]
            return pixels.swapaxes(0, 1) if swap else pixels
    if upright:
        pixels = (pixels.swapaxes(0, 1) if swap else pixels)[::down, ::across]
    return pixels


def encoded(image: ImageFile) -> bytes:
    """The bytes of an image that is open and not yet decoded."""
    assert image.fp is not None
    image.fp.seek(0)
    return image.fp.read()


def _is_pyramid(image: Image.Image) -> bool:
    """Whether a TIFF's second page is only an overview or a thumbnail of the first."""
    width = image.width
    image.seek(1)
    smaller = image.width < width
    image.seek(0)
    return smaller


def _decode_jpeg(image: ImageFile) -> Array:
    """The same pixels as Pillow's, without its two copies and their page faults, which cost as much as decoding."""
    import simplejpeg

    if image.mode in ("RGB", "L"):
        pixels = memory.allocate((image.height, image.width, 3), np.uint8, zeroed=False)
        with contextlib.suppress(ValueError):  # it refuses flaws that Pillow lets pass, and Pillow has the last word
            simplejpeg.decode_jpeg(encoded(image), buffer=pixels)
            return pixels
    return _decode_with_pillow(image)


def pixels_of(image: Image.Image) -> Array:
    """An opened image's values. Old NumPy would swallow a decoder's error, and return an array of one object."""
    image.load()
    return np.asarray(image)


def _decode_with_pillow(image: Image.Image) -> Array:
    if image.mode.startswith(("I", "F")):
        grey = pixels_of(image)
        # 16-bit PNG and PGM open as int32 in some versions of Pillow.
        dtype = grey.dtype.newbyteorder("=") if image.format == "TIFF" or image.mode == "F" else np.uint16
        return np.stack([grey.astype(dtype, copy=False)] * 3, axis=-1)
    if image.mode != "RGB":
        image.info.pop("transparency", None)  # it is dropped like any alpha, and Pillow would warn
        image = image.convert("RGB")
    return pixels_of(image)


def _decode_deep_colour(image: ImageFile, path: str) -> Array:
    # OpenCV turns a TIFF whatever it is told, and scikit-image's reader lacks LZW, so each takes what it can.
    if image.format == "TIFF" and (header_of(image).orientation != 1 or image.info.get("compression") != "tiff_lzw"):
        import skimage.io

        return np.asarray(skimage.io.imread(path))[:, :, :3]
    cv2 = extras.require("cv2", f"{path}: colour with 16 bits a channel")
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    return np.asarray(cv2.imdecode(np.frombuffer(encoded(image), np.uint8), flags))[:, :, ::-1]
