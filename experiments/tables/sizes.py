"""The sizes of the paper's data, and how some given data differs from them.

Where the paper gives no count, that of the data set's own release stands. It does not say which part of
LibriSpeech it used, so that is not checked.
"""

from collections.abc import Iterator, Mapping

Sizes = dict[str, dict[str, int]]  # by a key of `DATA`, the counts of what it holds

PATCHES = 500_000
_PAIRS = {"lfw": 6000, "calfw": 6000, "cplfw": 6000, "cfp_fp": 7000, "agedb_30": 6000}
_BINS = {f"pairs in {name}.bin": count for name, count in _PAIRS.items()}
PAPER: Sizes = {
    "ms1mv2": {"examples": 5_822_653, "classes": 85_742, **_BINS},
    "casia": {"examples": 490_623, "classes": 10_572, **_BINS},
    "cifar10": {"examples": 50_000, "classes": 10, "test examples": 10_000},
    "cifar100": {"examples": 50_000, "classes": 100, "test examples": 10_000},
    "imagenet": {"examples": 1_281_167, "classes": 1000, "test examples": 50_000},
    "voxceleb1": {"classes": 1251, "test examples": 8251},
    "vctk": {"classes": 109},
    "elsdsr": {"classes": 22, "test examples": 44},
    "lfw": {"images": 13_233},
    "ytf": {"pairs": 5000},
    "ijbb": {"pairs": 8_010_270},
    "ijbc": {"pairs": 15_658_489},
    "noise": {"images": PATCHES},
    "animals": {"images": 200},
    "distractors": {"images": 3000},
}
_ROUND_FIGURES = ("noise", "animals", "distractors")
_TOLERANCE, _ROUND_TOLERANCE = 0.01, 0.1
# Measured on two cores, with 3,000 patches from LFW's and Caltech's photos.
_PATCHES_A_SECOND, _PATCH_BYTES = 600, 4800


def differences(sizes: Mapping[str, Mapping[str, int]]) -> Iterator[str]:
    """Yield a sentence for each kind of data whose counts are not the paper's."""
    for name, counts in sizes.items():
        tolerance = _ROUND_TOLERANCE if name in _ROUND_FIGURES else _TOLERANCE
        clauses = [
            f"{counts[what]:,} {what}, not {wanted:,}"
            for what, wanted in PAPER.get(name, {}).items()
            if abs(counts.get(what, wanted) - wanted) > tolerance * wanted
        ]
        if clauses:
            yield f"--{name} is not the paper's: it has {'; '.join(clauses)}."


def mining_cost() -> str:
    gigabytes, minutes = PATCHES * _PATCH_BYTES / 1e9, PATCHES / _PATCHES_A_SECOND / 60
    return (
        f"Mining the paper's {PATCHES:,} patches of noise takes about {gigabytes:.1f} GB, and an estimate of "
        f"{minutes:.0f} minutes on two cores. Tight crops such as MS1MV2's give fewer each, and take longer."
    )
