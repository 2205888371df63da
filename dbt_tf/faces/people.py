"""Aligned faces with their people, from a pack or from a folder for each person."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from dbt_tf.data.examples import TRAIN, VALIDATION, Examples
from dbt_tf.data.folders import ImageFolder, check_headers, find_media
from dbt_tf.data.formats.images import Images
from dbt_tf.data.formats.recordio import Pack
from dbt_tf.data.layouts import Choices
from dbt_tf.data.layouts.records import holds_pack, list_pack
from dbt_tf.data.names import IMAGE
from dbt_tf.data.reading import Reader
from dbt_tf.data.splits import Mask
from dbt_tf.evaluation.embeddings import FOLDS
from dbt_tf.utils.errors import InputError


class PeopleReader(Reader):
    @staticmethod
    def listed(source: Path, choices: Choices) -> Examples:
        return list_people(source, choices)

    def split(self, examples: Examples) -> Examples:
        """Set whole people aside for validation. The names are dropped, as a face run embeds new people."""
        people, share = replace(examples, class_names=[]), self.recipe.validation_share
        return people.moved(by_person(people, share), VALIDATION) if share else people


def list_people(source: Path, choices: Choices | None = None) -> Examples[Images]:
    """Return the faces of a pack, or of a folder for each person."""
    if holds_pack(source):
        return list_pack(source)
    choices = choices or Choices()
    passed_over = (*choices.passed_over, *verification_files(source))
    people = Reader.listed(source, replace(choices, passed_over=passed_over))
    if people.count(TRAIN) < len(people):
        raise InputError(f"{source}: holds splits, not classes. Point to the training folder")
    return people


def verification_files(folder: Path) -> list[Path]:
    return sorted(x for x in folder.glob("[!.]*") if x.suffix.lower() == ".bin" and x.is_file())


def open_people(data: Path) -> Examples[Images]:
    """Return all the faces of a pack, or of a folder for each person. A protocol may leave none out."""
    people = list_people(data)
    if people.paths is not None:
        check_headers(data, people.paths, whole=True)
        if loose := sorted(set(find_media(data, IMAGE)[0]) - set(people.paths)):
            raise InputError(
                f"{data}: {len(loose):,} image(s), such as {loose[0]}, are in no person's folder"
            )
    return people


def sample_faces(data: Path, most: int) -> Images:
    """Return the same random faces each time, from a pack or any folder."""
    faces = Pack(data / "train.rec") if (data / "train.rec").exists() else ImageFolder(data)
    return faces.select(np.random.default_rng(0).permutation(len(faces))[:most])


def by_person(examples: Examples, share: float) -> Mask:
    """Choose whole people who have two images or more: `share` of all, and at least one for each fold."""
    train = examples.splits == TRAIN
    sizes = np.bincount(examples.labels[train])
    people, eligible = np.count_nonzero(sizes), np.flatnonzero(sizes >= 2)
    count = max(FOLDS, round(share * people))
    if count > min(len(eligible), int(people) - 2):
        raise InputError(
            f"validation_share={share}: needs {count} people with two images or more, and two more to "
            f"train on. {examples.source} has {len(eligible)} such people. Lower it, or set it to 0"
        )
    return train & np.isin(examples.labels, np.random.default_rng(0).permutation(eligible)[:count])
