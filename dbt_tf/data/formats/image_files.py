"""Decodes an image file to what a viewer shows: upright 8-bit RGB, on white if it is transparent."""

import io
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pillow_heif
from PIL import Image, ImageOps

from dbt_tf.data.names import MAX_PIXELS

pillow_heif.register_heif_opener()

_OPENCV_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "PPM")
_FORMATS = (*_OPENCV_FORMATS, "GIF", "AVIF", "HEIF")
_JPEG_MAGIC = b"\xff\xd8"
_TIFF_MAGIC = (b"II*\0", b"MM\0*")
_PNG_DEPTH = slice(24, 25)  # where the header has the bits per sample
_MOST_CLIPPED = 0.01
_DAMAGED = "truncated or damaged"
_TOO_LARGE = f"more than {MAX_PIXELS:,} pixels"


class Unreadable(ValueError):
    """An image cannot be decoded. The message gives the reason."""


class Decoded(NamedTuple):
    """An image's pixels, and any remark on how they were read, which completes the sentence "N files ..."."""

    pixels: np.ndarray
    remark: str = ""


def header_problem(path: Path) -> str | None:
    """Return what the file's header alone shows to be wrong, or None."""
    try:
        with path.open("rb") as file:
            _open_header(file)
    except OSError as error:
        return error.strerror
    except Unreadable as error:
        return str(error)
    return None


def read_image(data: bytes, white: int = 0) -> Decoded:
    """Decode the bytes of an image file, or raise `Unreadable`.

    Args:
        white: The value of white in an image of 16 bits or floats. With 0, each file has its own.
    """
    if data.startswith(_JPEG_MAGIC):
        return Decoded(_opencv(data, cv2.IMREAD_COLOR_RGB))
    image = _open_header(io.BytesIO(data))
    if image and image.format not in _OPENCV_FORMATS:
        is_animated = image.format == "GIF" and getattr(image, "is_animated", False)
        return Decoded(_on_white(image), "are animated, and give their first frame" if is_animated else "")
    stored = _as_stored(data, image)
    if stored.dtype != np.uint8:
        return _to_8_bits(data, image, np.atleast_3d(stored), white)
    if image and image.has_transparency_data:
        remark = "are transparent, and are laid on white" if image.format == "TIFF" else ""
        return Decoded(_on_white(image), remark)
    return Decoded(cv2.cvtColor(stored, cv2.COLOR_GRAY2RGB if stored.ndim == 2 else cv2.COLOR_BGR2RGB))


def common_white(files: Iterable[bytes]) -> int:
    """Return the white level that suits 95% of the files of 16 bits or floats, or 0 if there is none.

    No header gives that level. Stretching each image to its own brightest value would erase the differences
    in brightness between images.
    """
    levels, types = [], set()
    for data in files:
        if not (data.startswith((*_TIFF_MAGIC, b"P")) or data[_PNG_DEPTH] == b"\x10"):  # "P" is PPM
            continue
        with suppress(Unreadable):
            image = _open_header(io.BytesIO(data))
            if (stored := _as_stored(data, image)).dtype != np.uint8:
                colours, opacity = _colours_and_opacity(image, np.atleast_3d(stored))
                visible = np.where(opacity > 0, colours, 0).astype(np.float32)
                without_hot_pixels = cv2.medianBlur(visible, 3)
                levels.append(_white_level(stored.dtype, colours.min(), without_hot_pixels.max()))
                types.add(stored.dtype.kind)
    if not levels or (1 in levels and len(types) > 1):  # floats up to 1 share no level with integers
        return 0
    return int(np.quantile(levels, 0.95, method="nearest"))


def _open_header(file: io.BufferedIOBase) -> Image.Image | None:
    """Return the undecoded image, or None for a TIFF that Pillow has no mode for, such as RGB floats."""
    is_tiff = file.read(4) in _TIFF_MAGIC
    try:
        image = Image.open(file, formats=_FORMATS)  # type: ignore[arg-type]
    except Image.DecompressionBombError as error:
        raise Unreadable(_TOO_LARGE) from error
    except (OSError, ValueError, RuntimeError, EOFError) as error:
        if is_tiff:
            return None
        raise Unreadable("not an image") from error
    if image.width * image.height > MAX_PIXELS:
        raise Unreadable(_TOO_LARGE)
    return image


def _opencv(data: bytes, flags: int) -> np.ndarray:
    try:
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except cv2.error as error:
        raise Unreadable(f"damaged, or has {_TOO_LARGE}") from error
    if pixels is None:
        raise Unreadable(_DAMAGED)
    return pixels


def _as_stored(data: bytes, image: Image.Image | None) -> np.ndarray:
    """Return the values in the file's own type, as grey, BGR or BGRA."""
    keep_alpha = not image or image.has_transparency_data
    return _opencv(data, cv2.IMREAD_UNCHANGED if keep_alpha else cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)


def _on_white(image: Image.Image) -> np.ndarray:
    """Return the image on white. OpenCV drops transparency, which can turn a drawing all black."""
    try:
        upright = ImageOps.exif_transpose(image).convert("RGBA")
    except (OSError, ValueError, RuntimeError, EOFError, SyntaxError, Image.DecompressionBombError) as error:
        raise Unreadable(_DAMAGED) from error
    return np.asarray(Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright).convert("RGB"))


def _colours_and_opacity(image: Image.Image | None, stored: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    colours = stored[..., 2::-1]  # grey stays grey, and BGR or BGRA becomes RGB
    if stored.shape[2] == 4:
        opaque = 1 if stored.dtype.kind == "f" else np.iinfo(stored.dtype).max
        return colours, stored[..., 3:] / np.float32(opaque)
    colour_key = image.info.get("transparency") if image and colours.shape[2] == 1 else None
    return colours, np.ones(1, np.float32) if colour_key is None else colours != colour_key


def _white_level(dtype: np.dtype, low: float, high: float) -> int:
    """Return the lowest usual white level that is at least `high`."""
    if not (low >= 0 and high <= 65_535):
        raise Unreadable(f"has values from {low:g} to {high:g}, so its black and white are unknown. Scale it")
    levels = (1, 255, 4095, 65_535) if dtype.kind == "f" else (255, 4095, 65_535)
    return next(level for level in levels if high <= level)


def _to_8_bits(data: bytes, image: Image.Image | None, stored: np.ndarray, white: int) -> Decoded:
    """Scale an image of high bit depth. Values above `white` are clipped."""
    colours, opacity = _colours_and_opacity(image, stored)
    is_meant_for_floats = white == 1 and stored.dtype.kind != "f"
    if not white or is_meant_for_floats or not colours.min() >= 0:  # the last is refused, as is NaN
        white = _white_level(stored.dtype, colours.min(), np.max(colours, where=opacity > 0, initial=0))
    if image and stored.dtype == np.uint16 and white == 65_535:
        if not image.has_transparency_data:
            return Decoded(_opencv(data, cv2.IMREAD_COLOR_RGB))
        if image.format != "TIFF" and colours.shape[2] > 1:
            return Decoded(_on_white(image))
    brightness = np.minimum(colours / np.float32(white), 1)
    shown = np.rint(255 * (1 + np.clip(opacity, 0, 1) * (brightness - 1)))
    pixels = np.ascontiguousarray(np.broadcast_to(shown, (*shown.shape[:2], 3)), np.uint8)
    remark = f"hold {stored.dtype} values, and are read with {white:,} as white"
    if np.mean((colours > white) & (opacity > 0)) > _MOST_CLIPPED:
        remark += f", which over {_MOST_CLIPPED:.0%} of their values exceed"
    return Decoded(pixels, remark)
