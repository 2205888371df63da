"""Whatever a format allows gives the picture of its plain twin."""

import io
from itertools import product

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from made_up import texture
from PIL import Image

from dbt_tf.data.formats import image_files
from dbt_tf.data.formats.image_files import Unreadable, header_problem, read_image

GREY = np.array([[0, 85], [170, 255]], np.uint8).repeat(16, 0).repeat(32, 1)[..., None]
RGB = np.dstack([GREY, GREY[::-1], 255 - GREY])
ALPHA = GREY[:, ::-1]
DEPTHS = [("u1", 255), ("u2", 4095), ("u2", 65_535), ("i2", 4095), ("f2", 1), ("f4", 1), ("f8", 255)]
STORED_AS = {  # for each EXIF orientation
    1: lambda x: x,
    2: np.fliplr,
    3: lambda x: np.rot90(x, 2),
    4: np.flipud,
    5: lambda x: x.swapaxes(0, 1),
    6: np.rot90,
    7: lambda x: np.rot90(x, 2).swapaxes(0, 1),
    8: lambda x: np.rot90(x, -1),
}


def scaled(pixels, dtype, white):
    values = pixels * (white / 255)
    return (values if dtype[0] == "f" else np.rint(values)).astype(dtype)


def with_alpha(values):
    opaque = 1 if values.dtype.kind == "f" else np.iinfo(values.dtype).max
    return np.dstack([values, scaled(ALPHA, values.dtype.str[1:], opaque)])


def on_white(pixels):
    return 255 + (pixels - 255.0) * (ALPHA / 255)


def tiff(values, **options):
    tifffile.imwrite(file := io.BytesIO(), np.squeeze(values), **options)
    return file.getvalue()


def saved(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def picture(values):
    return Image.fromarray(np.squeeze(values))


def assert_shows(data, expected, tolerance=1, case=None):
    """Compare the middle of each block, which lossy formats keep. Cut short, the file must be refused."""
    pixels = read_image(data).pixels
    assert (pixels.shape, pixels.dtype) == (RGB.shape, np.uint8), case
    assert np.abs(pixels - np.float32(expected))[8::16, 16::32].max() <= tolerance, case
    with pytest.raises(Unreadable):
        read_image(data[: len(data) // 2])


@pytest.mark.parametrize("compression", [None, "lzw", "zlib", "packbits", "zstd", "lzma"])
@pytest.mark.parametrize("layout", [{}, {"tile": (16, 16)}, {"bigtiff": True}, {"byteorder": ">"}], ids=str)
def test_tiff_of_every_depth_and_layout(compression, layout):
    for case in product(DEPTHS, (1, 3), (False, True), ("contig", "separate")):
        depth, channels, has_alpha, planes = case
        twin = GREY if channels == 1 else RGB
        values = with_alpha(scaled(twin, *depth)) if has_alpha else scaled(twin, *depth)
        data = tiff(
            np.moveaxis(values, 2, 0) if planes == "separate" else values,
            photometric="minisblack" if channels == 1 else "rgb",
            planarconfig=planes if values.shape[2] > 1 else None,
            extrasamples=["unassalpha"] * has_alpha,
            compression=compression,
            **layout,
        )
        assert_shows(data, on_white(twin) if has_alpha else twin, case=case)


OTHERS = {
    "white is zero": (tiff(255 - GREY, photometric="miniswhite"), GREY),
    "white is zero, in 16 bits": (tiff(~scaled(GREY, "u2", 65_535), photometric="miniswhite"), GREY),
    "4 bits": (tiff(GREY // 17, photometric="minisblack", bitspersample=4), GREY),
    "12 bits, packed and dark": (tiff(scaled(RGB, "u2", 4095 / 17), bitspersample=12), RGB / 17),
    "JPEG in tiles": (tiff(RGB, compression="jpeg", tile=(16, 16)), RGB),
    "fax": (saved(picture(GREY > 100), "TIFF", compression="group4"), 255 * (GREY > 100)),
    "premultiplied": (
        tiff(with_alpha(np.uint8(np.rint(RGB * (ALPHA / 255)))), extrasamples=["assocalpha"]),
        on_white(RGB),
    ),
    "alpha without its tag": (cv2.imencode(".tif", with_alpha(RGB[..., ::-1]))[1].tobytes(), on_white(RGB)),
    "a fourth band": (tiff(with_alpha(RGB), photometric="rgb", extrasamples=["unspecified"]), RGB),
    "a stack": (tiff(np.stack([GREY, 255 - GREY]), photometric="minisblack"), GREY),
    "PNG of 2 bits": (saved(picture(RGB).quantize(4), "PNG", bits=2), RGB),
    "PNG with a key": (saved(picture(GREY), "PNG", transparency=85), np.where(GREY == 85, 255, GREY)),
    "PNG with a clear palette": (saved(picture(with_alpha(RGB)).quantize(), "PNG"), on_white(RGB)),
    **{
        f"{x} with broken EXIF": (saved(picture(RGB), x, exif=b"broken"), RGB)
        for x in ("JPEG", "PNG", "WEBP")
    },
    "progressive JPEG": (saved(picture(RGB), "JPEG", progressive=True), RGB),
    "deep HEIC": (saved(picture(scaled(GREY, "u2", 65_535)), "HEIF"), GREY),
    "deep AVIF": (imagecodecs.avif_encode(scaled(RGB, "u2", 1023), bitspersample=10), RGB),
}


@pytest.mark.parametrize("name", OTHERS)
def test_rarer_kinds(tmp_path, name):
    assert_shows(*OTHERS[name], tolerance=3)
    (tmp_path / "image").write_bytes(OTHERS[name][0])
    assert header_problem(tmp_path / "image") is None


MODES = {
    "JPEG": "L RGB CMYK",
    "PNG": "1 L LA P RGB RGBA",
    "TIFF": "1 L LA P RGB RGBA CMYK YCbCr",
    "BMP": "1 L P RGB",
    "GIF": "L P",
    "PPM": "1 L RGB",
    **dict.fromkeys(("WEBP", "AVIF", "HEIF"), "L RGB RGBA"),
}


@pytest.mark.parametrize(("kind", "mode"), [(kind, mode) for kind in MODES for mode in MODES[kind].split()])
def test_every_mode_of_every_format(kind, mode):
    twin = {"1": np.uint8(255) * (GREY > 100), "L": GREY, "LA": GREY}.get(mode, RGB)
    image = picture(with_alpha(twin) if "A" in mode else twin)
    data = saved(image.quantize() if mode == "P" else image.convert(mode), kind)
    assert_shows(data, on_white(twin) if "A" in mode else twin, tolerance=5)


@pytest.mark.parametrize("orientation", STORED_AS)
def test_every_orientation(orientation):
    (exif := Image.Exif())[0x0112] = orientation
    turned = STORED_AS[orientation]
    for kind in ("JPEG", "PNG", "TIFF", "WEBP", "AVIF", "HEIF"):
        assert_shows(saved(picture(turned(RGB)), kind, exif=exif.tobytes()), RGB, 5, kind)
    for kind in ("PNG", "TIFF"):
        assert_shows(saved(picture(turned(scaled(GREY, "u2", 4095))), kind, exif=exif), GREY, 0, kind)
        assert_shows(saved(picture(turned(RGB)).quantize(), kind, exif=exif), RGB, 0, kind)


@pytest.mark.parametrize("white", [4095, 65_535])
@pytest.mark.parametrize("twin", [GREY, RGB], ids=["grey", "RGB"])
def test_png_of_16_bits(white, twin):
    assert_shows(imagecodecs.png_encode(scaled(twin, "u2", white)), twin, 0)
    assert_shows(imagecodecs.png_encode(with_alpha(scaled(twin, "u2", white))), on_white(twin))


@pytest.mark.parametrize("maximum", [15, 100, 255, 1023, 4095, 65_535])
@pytest.mark.parametrize("kind", [2, 3, 5, 6])
def test_pgm_and_ppm_have_the_white_that_they_state(maximum, kind):
    twin = RGB if kind % 3 == 0 else GREY
    values = scaled(twin, "u1" if maximum < 256 else ">u2", maximum)
    body = values.tobytes() if kind > 3 else " ".join(map(str, values.flat)).encode() + b"\n"
    data = b"P%d\n# 1 2 3\n64 32\n%d\n" % (kind, maximum) + body
    assert_shows(data, twin)
    if maximum < 65_535:
        np.testing.assert_array_equal(read_image(data, white=4095).pixels, read_image(data).pixels)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "BMP", "WEBP", "TIFF", "PPM"])
def test_ordinary_files_have_opencvs_values(kind):
    data = saved(picture(texture(0, 33, 47)), kind)
    expected = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB)
    np.testing.assert_array_equal(read_image(data).pixels, expected)


@pytest.mark.parametrize("kind", sorted(MODES.keys() - {"JPEG"}))  # OpenCV has its own limit
def test_too_many_pixels_are_not_decoded(monkeypatch, kind):
    monkeypatch.setattr(image_files, "MAX_PIXELS", GREY.size - 1)
    with pytest.raises(Unreadable, match=r"more than \S+ pixels"):
        read_image(saved(picture(RGB), kind))


def test_many_bands_are_refused_for_that_reason():
    with pytest.raises(Unreadable, match="has 13 channels"):
        read_image(tiff(GREY.repeat(13, 2), photometric="minisblack", planarconfig="contig"))
