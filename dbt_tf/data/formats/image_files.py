"""From an image file's bytes to what a viewer shows: upright 8-bit RGB, on white if it is transparent."""

import io
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pillow_heif
from PIL import Image, ImageOps

from dbt_tf.data.names import MAX_PIXELS

pillow_heif.register_heif_opener()

OPENCV_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "PPM")

_FORMATS = (*OPENCV_FORMATS, "GIF", "AVIF", "HEIF")
_JPEG, _TIFF = b"\xff\xd8", (b"II*\0", b"MM\0*")
_DAMAGED, _TOO_LARGE = "truncated or damaged", f"more than {MAX_PIXELS:,} pixels"


class Unreadable(ValueError):
    """Its text is the reason."""


class Decoded(NamedTuple):
    """A `remark` ends the sentence "N files ...". The first release read those files otherwise, or not."""

    pixels: np.ndarray
    remark: str = ""


def header_problem(path: Path) -> str | None:
    """What the file's header alone shows to be wrong."""
    try:
        with path.open("rb") as file:
            _opened(file)
    except OSError as error:
        return error.strerror
    except Unreadable as error:
        return str(error)
    return None


def read_image(data: bytes) -> Decoded:
    if data.startswith(_JPEG):
        return Decoded(_opencv(data, cv2.IMREAD_COLOR_RGB))
    image = _opened(io.BytesIO(data))
    if image and image.format not in OPENCV_FORMATS:
        moves = image.format == "GIF" and getattr(image, "is_animated", False)
        return Decoded(_on_white(image), "are animated, and give their first frame" * moves)
    clear = not image or image.has_transparency_data
    stored = _opencv(data, cv2.IMREAD_UNCHANGED if clear else cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    if stored.dtype != np.uint8:
        return _deep(data, image, np.atleast_3d(stored))
    if image and clear:
        return Decoded(_on_white(image), "are transparent, and are laid on white" * (image.format == "TIFF"))
    return Decoded(cv2.cvtColor(stored, cv2.COLOR_GRAY2RGB if stored.ndim == 2 else cv2.COLOR_BGR2RGB))


def _opened(file: io.BufferedIOBase) -> Image.Image | None:
    """None for a TIFF that Pillow has no mode for, such as one of floating-point colours."""
    is_tiff = file.read(4) in _TIFF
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


def _on_white(image: Image.Image) -> np.ndarray:
    """OpenCV drops transparency, which turns a black drawing on a clear ground all black."""
    try:
        upright = ImageOps.exif_transpose(image).convert("RGBA")
    except (OSError, ValueError, RuntimeError, EOFError, SyntaxError, Image.DecompressionBombError) as error:
        raise Unreadable(_DAMAGED) from error
    return np.asarray(Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright).convert("RGB"))


def _deep(data: bytes, image: Image.Image | None, stored: np.ndarray) -> Decoded:
    """No header says where white is. It is the least of the usual ones that no value exceeds.

    Stretching each image to its own brightest value would erase the differences in brightness between them.
    """
    colours, is_float = stored[..., 2::-1], stored.dtype.kind == "f"
    key = image.info.get("transparency") if image and colours.shape[2] == 1 else None
    opacity = np.float32(1) if key is None else colours != key
    if stored.shape[2] == 4:
        opacity = stored[..., 3:] / np.float32(1 if is_float else np.iinfo(stored.dtype).max)
    low, high = colours.min(), np.max(colours, where=opacity > 0, initial=0)
    if not 0 <= low <= high <= 65_535:
        raise Unreadable(f"has values from {low:g} to {high:g}, so its black and white are unknown. Scale it")
    white = next(top for top in (1, 255, 4095, 65_535)[not is_float :] if high <= top)
    if image and stored.dtype == np.uint16 and white == 65_535 and key is None:
        clear = image.has_transparency_data
        if not (clear and image.format == "TIFF"):
            return Decoded(_on_white(image) if clear else _opencv(data, cv2.IMREAD_COLOR_RGB))
    shown = np.rint(255 * (1 + np.clip(opacity, 0, 1) * (colours / np.float32(white) - 1)))
    pixels = np.ascontiguousarray(np.broadcast_to(shown, (*shown.shape[:2], 3)), np.uint8)
    return Decoded(pixels, f"hold {stored.dtype} values, and are read with {white:,} as white")
