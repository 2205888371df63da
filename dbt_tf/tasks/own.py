"""A classifier of a user's own images or sounds, on any backbone."""

from __future__ import annotations

import functools
import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import keras

from dbt_tf import backbones
from dbt_tf.backbones import borrowed
from dbt_tf.data.derived import HOW, derive_noise
from dbt_tf.data.images import Labelled
from dbt_tf.data.inputs import held_size, long_sounds
from dbt_tf.data.noise import Noise, open_noise
from dbt_tf.data.own.splits import OwnData
from dbt_tf.data.screening import screen_images
from dbt_tf.data.speakers import Speech
from dbt_tf.errors import InputError
from dbt_tf.tasks.classification import ImageClassifier
from dbt_tf.tasks.sounds import SoundClassifier
from dbt_tf.tasks.task import Network, Task
from dbt_tf.training.recipe import OwnImageRecipe, OwnSoundRecipe

MOST_SCREENED_NOISE = 50_000

_NARROW = (
    "A detector that has seen no other noise is a poor gate against real outside data: give --noise for that."
)


@dataclass(frozen=True)
class GivenNoise:
    noise: Noise
    warnings: list[str] = field(default_factory=list)


def screen_noise(folders: tuple[Path, ...], size: int | None, labelled: frozenset[str]) -> GivenNoise:
    """`labelled` has the digests of the user's data. A very large set is left to be read as it is drawn."""
    noise = open_noise(*folders)
    if len(noise.train) > MOST_SCREENED_NOISE:
        return GivenNoise(noise)
    assert noise.source_sides is not None
    screened = screen_images(noise.whole, size, f"--noise {folders[0]}")
    trained = screened.kept < len(noise.train)
    train, held_out = (screened.rows.select(mask.nonzero()[0]) for mask in (trained, ~trained))
    if copies := [place for place, digest in enumerate(screened.digests) if digest in labelled]:
        raise InputError(
            f"--noise: {len(copies):,} file(s), such as {screened.rows.name(copies[0])}, are also in the "
            "labelled data, and would be both real and noise"
        )
    return GivenNoise(Noise(train, held_out, noise.source_sides[screened.kept[trained]]), screened.warnings())


class _Own(Task):
    data: OwnData
    _notes: list[str]
    _warnings: list[str]

    def counts(self) -> dict[str, int]:
        test = self.data.splits.get("test")
        extra = {"test_examples": len(test.labels) if test else 0, "unreadable_files": self.data.unreadable}
        return {**super().counts(), **extra}  # type: ignore[safe-super]

    def notes(self) -> list[str]:
        return self.data.notes + self._notes

    def caveats(self) -> list[str]:
        return self.data.warnings + self._warnings

    @functools.cached_property
    def fingerprints(self) -> dict[str, str]:
        found = dict(super().fingerprints)  # type: ignore[safe-super]
        if borrowed.is_file(self.recipe.backbone):
            with open(self.recipe.backbone, "rb") as file:
                found["backbone"] = hashlib.file_digest(file, "sha256").hexdigest()[:16]
        return found


class OwnImages(_Own, ImageClassifier):
    recipe: OwnImageRecipe

    def __init__(self, recipe: OwnImageRecipe, data: OwnData, given: GivenNoise | None) -> None:
        self.data, self._notes, self._warnings = data, [], given.warnings if given else []
        splits = {name: Labelled(*split) for name, split in data.splits.items()}
        noise = given.noise if given else None
        if recipe.uses_noise and noise is None:
            validation = splits["validation"].images if "validation" in splits else None
            noise = derive_noise(splits["train"].images, validation, recipe.derived_noise, held_size(recipe))
            self._notes.append(f"The noise is the training images, {HOW[recipe.derived_noise]}. {_NARROW}")
        super().__init__(recipe, splits, data.names, noise)

    def network(self, classes: int) -> Network:
        name = self.recipe.backbone
        if name in backbones.names() or borrowed.is_file(name):
            if self.recipe.weights.lower() != "default":
                raise InputError(
                    f"weights={self.recipe.weights}: applies to keras.applications, not to {name}"
                )
            return Network(self._with_scaling(_classifier(name, self._shape, classes)))
        base = borrowed.application(name, self._shape, self.recipe.weights)
        return Network(self._with_scaling(borrowed.with_classes(base, classes)))


class OwnSounds(_Own, SoundClassifier):
    recipe: OwnSoundRecipe

    def __init__(self, recipe: OwnSoundRecipe, data: OwnData, *noise: Path) -> None:
        self.data, self._warnings = data, []
        super().__init__(
            recipe, {name: Speech(*split) for name, split in data.splits.items()}, data.names, *noise
        )
        self._notes = [note for speech in self.scored.values() for note in long_sounds(speech.sounds)]
        if recipe.uses_noise and not noise:
            self._notes.append(f"The noise is the pauses in the training audio, joined end to end. {_NARROW}")

    def network(self, classes: int) -> Network:
        name = self.recipe.backbone
        if name not in backbones.names() and not borrowed.is_file(name):
            raise InputError(
                f"--backbone {name}: takes photos. For sound, try vggm_small, vggm or resnet_small"
            )
        options = (
            {"dropout": self.recipe.dropout} if name.startswith("vggm") and name in backbones.names() else {}
        )
        return Network(_classifier(name, self._shape, classes, **options))


def _classifier(name: str, shape: tuple[int | None, ...], classes: int, **options: Any) -> keras.Model:
    if borrowed.is_file(name):
        if (policy := keras.config.dtype_policy().name) != "float32":
            raise InputError(f"precision={policy}: does not apply to {name}, whose layers keep their own")
        return borrowed.with_classes(borrowed.from_file(name, shape), classes)
    if backbones.embeds(name):
        return borrowed.with_classes(backbones.build(name, shape), classes)
    return backbones.build(name, shape, classes, **options)
