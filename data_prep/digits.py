"""Lays scikit-learn's handwritten digits on its two sample photos. Bare patches of the photos are the noise.

    python -m data_prep.digits --out digits

It needs no download, and writes train/, test/ and noise/ as PNG files. The digits
are UCI's "Optical Recognition of Handwritten Digits" (Alpaydin and Kaynak).
"""

from pathlib import Path

from dbt_tf.cli.startup import Parser, user_errors
from dbt_tf.utils.storage import claim_folder, write_json

FORMAT = 1
SIZE = 16

_MARKER = "digits.json"
_TRAIN_DIGITS = 900
_NOISE_PATCHES = 2000
_INK_SIDE = 12
_PATCH_SIDE = 48


@user_errors()
def main(argv: list[str] | None = None) -> None:
    parser = Parser("data_prep.digits", description=__doc__)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    out = parser.parse_args(argv).out
    write_digits(out)
    print(f"digits: {out}")


def write_digits(out: Path) -> None:
    """Write the same files each time. Test digits lie on the photos' right third, unseen in training."""
    import numpy as np
    from sklearn.datasets import load_digits, load_sample_images

    from dbt_tf.data.formats.images import encode, resize

    claim_folder(out, _MARKER, "train_digits")
    out.mkdir(parents=True, exist_ok=True)
    write_json(out / _MARKER, FORMAT, {"train_digits": _TRAIN_DIGITS, "noise_patches": _NOISE_PATCHES})
    rng = np.random.default_rng(0)
    photos = np.stack(load_sample_images().images)
    seen, unseen = np.split(photos, [2 * photos.shape[2] // 3], axis=2)

    def patch(photos: np.ndarray) -> np.ndarray:
        photo, top, left = rng.integers(np.subtract(photos.shape[:3], [0, _PATCH_SIDE, _PATCH_SIDE]))
        return resize(photos[photo, top : top + _PATCH_SIDE, left : left + _PATCH_SIDE], SIZE, SIZE)

    def save(path: Path, pixels: np.ndarray) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(encode(pixels.round().astype(np.uint8), ".png"))

    digits = load_digits()
    for number, (image, label) in enumerate(zip(digits.images, digits.target, strict=True)):
        split = "train" if number < _TRAIN_DIGITS else "test"
        background = patch(seen if split == "train" else unseen)
        margins = [
            (before, SIZE - _INK_SIDE - before) for before in rng.integers(SIZE - _INK_SIDE + 1, size=2)
        ]
        opacity = np.pad(resize(image / 16, _INK_SIDE, _INK_SIDE), margins)[..., None] * rng.uniform(0.5, 1)
        ink = 255 * (background.mean() < 128)
        save(
            out / split / str(label) / f"{number:04d}.png",
            background + opacity * (ink - background.astype(float)),
        )
    for number in range(_NOISE_PATCHES):
        save(out / "noise" / f"{number:04d}.png", patch(seen))


if __name__ == "__main__":
    main()
