import itertools
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from dbt_tf.data.layouts import list_data
from dbt_tf.data.layouts.entries import Entry, Reading, examples_of
from dbt_tf.data.splits import found_groupings

NAMES = ["ann", "bo", "cy"]


def table(pattern, names):
    rows = itertools.product(["go", "turn_left", "stop"], names, range(4))
    entries = [
        Entry("", label, f"{label}/{pattern}.wav".format(label=label, name=name, take=take))
        for label, name, take in rows
    ]
    return examples_of(Path("data"), Reading("", entries))


def found(examples):
    (groups,) = found_groupings(examples, count=5) or [None]
    return None if groups is None else sorted(set(groups))


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("{label}_{name}_{take}", NAMES),
        ("{name}-{label}-{take}", NAMES),
        ("{name}/{take}", NAMES),
        ("{name} ({take})", ["Jürgen", "李明", "Zoë"]),
        ("{name}_nohash_{take}", ["0a7c2a8d", "b69fe0e2", "ffd2ba2f"]),
    ],
)
def test_names_that_recur_across_classes_are_groups(pattern, names):
    examples = table(pattern, names)
    (groups,) = found_groupings(examples, count=5)
    assert sorted(set(groups)) == sorted(map(str.lower, names))
    assert all(group in path.lower() for group, path in zip(groups, examples.paths, strict=True))


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("{name}_000{take}", ["IMG", "DSC", "PXL"]),
        ("{name}_{take}", ["take1", "take2", "take3"]),
        ("{name}_{take}", ["20240101", "20240102", "20240103"]),
        ("{take}-{name}", ["a", "b", "c"]),
        ("{name}_{take}", ["frontal", "profile"]),
        ("{label}{name}_{take}", NAMES),  # each class has its own, as with breeds
        ("{name}_{take}", ["1_photo", "2_photo", "3_photo", "4_scan", "5_sketch"]),  # one has most files
    ],
)
def test_counters_cameras_and_kinds_of_a_class_are_no_groups(pattern, names):
    assert found(table(pattern, names)) is None


def test_versions_of_the_same_files_are_no_groups():
    examples = table("{take}_{name}", ["plain", "darker", "smaller"])
    assert found(examples) == ["darker", "plain", "smaller"]
    assert found(replace(examples, copies=np.arange(len(examples)) // 3)) is None


@pytest.mark.parametrize(
    ("name", "groups"),
    [
        ("spoken_digits", ["george", "jackson", "lucas", "nicolas"]),
        *((name, None) for name in ("animal_faces", "caltech101", "cifar10", "cifar100", "everyday_sounds")),
        *((name, None) for name in ("librispeech", "lfw_photos/images", "portraits", "false_faces")),
    ],
)
def test_of_the_samples_only_the_digits_have_groups(samples, name, groups):
    assert found(list_data(samples / name)) == groups
