"""Turns an image file into what a viewer shows: upright 8-bit RGB, on white if it is transparent."""

import io
import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

import cv2
import numpy as np
import pillow_heif
from imagecodecs import png_decode
from PIL import ExifTags, Image
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

from dbt_tf.data.names import MAX_PIXELS

_MOST_CLIPPED = 0.01

pillow_heif.register_heif_opener()
for _library in ("imagecodecs", "tifffile"):  # we name a damaged file ourselves
    logging.getLogger(_library).addHandler(logging.NullHandler())

_PILLOW_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "PPM", "GIF", "AVIF", "HEIF")
_TIFF = re.compile(rb"II[*+]\0|MM\0[*+]")
_PGM_OR_PPM = re.compile(rb"P[2356](?:(?:\s|#[^\r\n]*)++(\d+)){3}")  # the third number is the maximum
MAY_BE_DEEP = re.compile(rb"II|MM|P|\x89PNG.{20}\x10", re.DOTALL)  # TIFF, PPM, and PNG of 16 bits
_DAMAGED = "truncated or damaged"
_TOO_LARGE = f"more than {MAX_PIXELS:,} pixels"


class Decoded(NamedTuple):
    """An image's pixels, and any remark on how they were read, which completes the sentence "N files ..."."""

    pixels: np.ndarray
    remark: str = ""


def header_problem(path: Path) -> str | None:
    """Return what the file's header alone shows to be wrong, or None."""
    try:
        with path.open("rb") as file:
            check_header(file)
    except OSError as error:
        return error.strerror
    except Unreadable as error:
        return str(error)
    return None


def read_image(data: bytes, white: int = 0) -> Decoded:
    """Decode the bytes of an image file, or raise `Unreadable`.

    Args:
        white: The value of white in an image of 16 bits or floats that does not state it. Higher values are
            clipped. With 0, each file has its own.
    """
    colours, stated_white, alpha, has_more_frames = decode_stored(data)
    remarks = ["hold several frames, and give their first frame"] if has_more_frames else []
    if not stated_white:
        colours = _visible(colours, alpha)
        is_meant_for_floats = white == 1 and colours.dtype.kind != "f"
        if not white or is_meant_for_floats or not colours.min() >= 0:  # the last is refused, as is NaN
            white = _white_level(colours, colours.max())
        remarks.append(f"hold {colours.dtype} values, and are read with {white:,} as white")
        if np.mean(colours > np.float32(white)) > _MOST_CLIPPED:
            remarks.append(f"which over {_MOST_CLIPPED:.0%} of their values exceed")
    return Decoded(_on_white(_to_8_bits(colours, stated_white or white), alpha), ", ".join(remarks))


def common_white(files: Iterable[bytes]) -> int:
    """Return the white level that suits 95% of the files that state none, or 0 if there is no such level.

    Stretching each image to its own brightest value would erase the differences in brightness between images.
    """
    levels, types = [], set()
    for data in filter(MAY_BE_DEEP.match, files):
        with suppress(Unreadable):
            colours, stated_white, alpha, _ = decode_stored(data)
            if not stated_white:
                without_hot_pixels = cv2.medianBlur(_visible(colours, alpha).astype(np.float32), 3)
                levels.append(_white_level(colours, without_hot_pixels.max()))
                types.add(colours.dtype.kind)
    if not levels or (1 in levels and len(types) > 1):  # floats up to 1 share no level with integers
        return 0
    return int(np.quantile(levels, 0.95, method="nearest"))


def _white_level(colours: np.ndarray, brightest: np.number) -> int:
    """Return the lowest usual white level that is at least `brightest`."""
    low, high = float(colours.min()), float(brightest)
    if not (low >= 0 and high <= 65_535):
        raise Unreadable(f"has values from {low:g} to {high:g}, so its black and white are unknown. Scale it")
    levels = (1, 255, 4095, 65_535) if colours.dtype.kind == "f" else (255, 4095, 65_535)
    return next(level for level in levels if high <= level)


def _visible(colours: np.ndarray, alpha: np.ndarray | None) -> np.ndarray:
    return colours if alpha is None else np.where(alpha, colours, 0)


def _to_8_bits(colours: np.ndarray, white: int) -> np.ndarray:
    if white == 65_535 and colours.dtype == np.uint16:
        colours = colours >> 8  # as Pillow and OpenCV would
    elif white != 255 or colours.dtype != np.uint8:
        colours = np.rint(255 * np.minimum(colours / np.float32(white), 1))
    return np.ascontiguousarray(colours if colours.shape[2] == 3 else colours.repeat(3, axis=2), np.uint8)


def _on_white(pixels: np.ndarray, alpha: np.ndarray | None) -> np.ndarray:
    if alpha is None:
        return pixels
    image = Image.fromarray(np.dstack([pixels, alpha]))
    return np.array(Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB"))


class Unreadable(ValueError):
    """An image cannot be decoded. The message gives the reason."""


class Stored(NamedTuple):
    """An image in its file's own type."""

    colours: np.ndarray  # grey or RGB, of shape (height, width, 1 or 3)
    white: int  # 0 unless the file states it
    alpha: np.ndarray | None = None  # uint8, of shape (height, width, 1)
    has_more_frames: bool = False


def decode_stored(data: bytes) -> Stored:
    """Return a file's first frame, or raise `Unreadable`."""
    decoder = next((decoder for start, decoder in _DECODERS.items() if start.match(data)), _by_pillow)
    with _failing_as(_DAMAGED):
        return decoder(data)


def check_header(file: io.BufferedReader) -> tuple[int, int]:
    """Return the stored width and height. Raise `Unreadable` for no image, or for more than `MAX_PIXELS`."""
    if _TIFF.match(file.peek()):
        page = _open_tiff(file)
        return page.imagewidth, page.imagelength
    return _open(file).size


def _jpeg(data: bytes) -> Stored:
    return Stored(_by_opencv(data, cv2.IMREAD_COLOR_RGB), 255)


def _pgm_or_ppm(data: bytes) -> Stored:
    _open(io.BytesIO(data))
    maximum = int(next(_PGM_OR_PPM.finditer(data))[1])
    if data.startswith((b"P2", b"P3")):  # OpenCV stretches these two to 8 bits, if they have fewer
        maximum = max(maximum, 255)
    colours = np.atleast_3d(_by_opencv(data, cv2.IMREAD_UNCHANGED))[..., ::-1]
    return Stored(colours, 0 if maximum == 65_535 else maximum)  # as in a PNG, 16 bits may hold 12


def _png(data: bytes) -> Stored:
    image = _open(io.BytesIO(data))
    has_exif = b"eXIf" in data  # Pillow would decode all the pixels to find none
    values = _upright(png_decode(data), _orientation(image) if has_exif else None)
    is_deep = values.dtype == np.uint16
    alpha = None
    if values.shape[2] in (2, 4):
        values, alpha = values[..., :-1], (values[..., -1:] >> (8 if is_deep else 0)).astype(np.uint8)
    return Stored(values, 0 if is_deep else 255, alpha, getattr(image, "is_animated", False))


def _tiff(data: bytes) -> Stored:
    page = _open_tiff(io.BytesIO(data))
    bits = page.bitspersample
    if bits < 8 or page.photometric > PHOTOMETRIC.RGB:  # tifffile converts no palette or colour space
        return _by_pillow(data)
    planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
    values = _upright(np.concatenate(planes, axis=2), page.tags.valueof("Orientation"))
    top = 1 if values.dtype.kind == "f" else min(2**bits - 1, np.iinfo(values.dtype).max)
    colours, alpha = values[..., : 3 if values.shape[2] >= 3 else 1], None
    if values.shape[2] in (2, 4) and EXTRASAMPLE.UNSPECIFIED not in page.extrasamples:
        opacity = np.clip(values[..., -1:] / np.float32(top), 0, 1)
        alpha = np.rint(255 * opacity).astype(np.uint8)
        if EXTRASAMPLE.ASSOCALPHA in page.extrasamples:
            colours = np.minimum(colours / np.where(alpha, opacity, 1), top).astype(values.dtype)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        colours = top - colours
    return Stored(colours, top if bits < 16 else 0, alpha, page.parent.pages.is_multipage)


def _by_pillow(data: bytes) -> Stored:
    image = _open(io.BytesIO(data))
    has_more_frames = getattr(image, "is_animated", False)
    image.load()  # turns a TIFF upright, and so must come before the next line
    orientation = _orientation(image)
    if image.mode in ("I;16", "F"):  # grey HEIC of over 8 bits, and PFM
        return Stored(_upright(np.array(image), orientation), 0 if image.mode == "F" else 65_535)
    is_transparent = image.has_transparency_data
    values = _upright(np.array(image.convert("RGBA" if is_transparent else "RGB")), orientation)
    return Stored(values[..., :3], 255, values[..., 3:] if is_transparent else None, has_more_frames)


# By how a file starts. Pillow reads the rest. It is slower on JPEG, and cuts the others' colours to 8 bits.
_DECODERS = {
    re.compile(rb"\xff\xd8"): _jpeg,
    re.compile(rb"\x89PNG"): _png,
    _PGM_OR_PPM: _pgm_or_ppm,
    _TIFF: _tiff,
}


def _by_opencv(data: bytes, flags: int) -> np.ndarray:
    try:
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except cv2.error as error:
        raise Unreadable(f"damaged, or has {_TOO_LARGE}") from error
    if pixels is None:
        raise Unreadable(_DAMAGED)
    return pixels


def _open(file: BinaryIO) -> Image.Image:
    with _failing_as("not an image"):
        image = Image.open(file, formats=_PILLOW_FORMATS)
    if image.width * image.height > MAX_PIXELS:
        raise Unreadable(_TOO_LARGE)
    return image


def _open_tiff(file: BinaryIO) -> TiffPage:
    with _failing_as(_DAMAGED):
        page = TiffFile(file).pages.first
        if max(page.size, np.prod(page.chunks, dtype=float)) > MAX_PIXELS * page.samplesperpixel:
            raise Unreadable(_TOO_LARGE)
        if page.samplesperpixel > 4:
            raise Unreadable(f"has {page.samplesperpixel} channels. Expected at most 4")
    return page


def _orientation(image: Image.Image) -> object:
    with suppress(Exception):  # viewers show a picture whose EXIF block is broken
        return image.getexif().get(ExifTags.Base.Orientation)
    return None


def _upright(values: np.ndarray, orientation: object) -> np.ndarray:
    """Undo an EXIF orientation, and return an array of (height, width, channels)."""
    values = np.atleast_3d(values.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else values)
    return values[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


@contextmanager
def _failing_as(reason: str) -> Iterator[None]:
    try:
        yield
    except Unreadable:
        raise
    except Image.DecompressionBombError as error:
        raise Unreadable(_TOO_LARGE) from error
    except Exception as error:  # on a damaged file, these libraries raise errors of every type
        raise Unreadable(reason) from error
