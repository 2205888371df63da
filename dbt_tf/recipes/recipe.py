"""Every setting of a run. This module imports no TensorFlow, so a wrong setting is refused at once."""

from __future__ import annotations

import dataclasses
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

from dbt_tf.recipes.gate_scores import DETECTOR, GATE_SCORES, SOFTMAX
from dbt_tf.recipes.methods import METHODS
from dbt_tf.recipes.settings import Settings, Verbatim, choice, number, setting, switch, whole
from dbt_tf.utils.errors import InputError

SCHEDULE = ("decay_at", "warmup_steps")
PIXEL_SCALING = {"grey": (1 / 127.5, -1), "unit": (1 / 255, 0), "none": (1, 0)}  # a factor and an offset
NAMED_RANGES = {"signed": "-1..1", "unit": "0..1", "bytes": "0..255"}  # of the pixels that a network takes
SFACE = "sface"
# What a trained face network gets in place of the settings of a preset that starts from random weights.
WARM_START = {
    "image_size": 112,
    "optimizer": "adam",
    "learning_rate": 1e-5,
    "head_learning_rate": 1e-3,
    "weight_decay": 0.0,
}


def is_face_network(backbone: str) -> bool:
    """Return whether a backbone names a trained face network, and not a design with fresh weights."""
    return backbone.lower() == SFACE or backbone.lower().endswith((".onnx", ".keras"))


def pixel_scaling(pixels: str) -> tuple[float, float]:
    """Return the factor and the offset that take pixels of 0 to 255 to a range such as "-1..1"."""
    ends = re.fullmatch(r"(-?\d+(?:\.\d+)?)\.\.(\d+(?:\.\d+)?)", NAMED_RANGES.get(pixels, pixels))
    if not ends or float(ends[1]) >= float(ends[2]):
        raise InputError(
            f"pixels={pixels}: expected auto, or a range such as signed (-1..1), unit (0..1) or 0..255"
        )
    return (float(ends[2]) - float(ends[1])) / 255, float(ends[1])


@dataclass(frozen=True, kw_only=True)
class Recipe(Settings):
    """The settings that every run has. `docs/reference.md` explains each.

    A stored run that lacks a setting is read as having its default, so a default must never change.
    """

    kind: ClassVar[str]  # its name in a run's folder

    method: str = choice(*METHODS)
    seed: int = whole(0, least=0)
    backbone: str = setting("resnet20", "a backbone's name")

    split: int | str = setting(3, "a number of layers or a layer's name")
    head_width: int = whole(32, least=2)
    noise_ratio: float = number(0.5, below=100, zero=False)
    noise_path: str = choice("joint", "separate", "masked")
    classification_weight: float = number(1.0)
    class_loss_over: str = choice("labelled", "all")
    exposure_weight: float = number(0.5, zero=False)

    batch_size: int = whole(128, least=2)
    steps: int = whole(1000, least=1)
    epochs: float = number(0.0, below=1e6)
    optimizer: str = choice("momentum", "nesterov", "adam")
    learning_rate: float = number(0.1, zero=False)
    decay_at: tuple[int, ...] = setting(
        (), "rising step numbers, as in 800,900", lambda steps: [0, *steps] == sorted([0, *steps])
    )
    warmup_steps: int = whole(0, least=0)
    warmup: str = choice("linear", "tenth")
    momentum: float = number(0.9, below=1)
    weight_decay: float = number(5e-4)
    decay_form: str = choice("l2", "decoupled", "constant")
    clip_norm: float = number(0.0)

    precision: str = choice("float32", "mixed_float16", "mixed_bfloat16")
    accumulate: int = whole(1, least=1)
    sync_batch_norm: bool = switch(False)

    validation_share: float = number(0.0, below=1)
    gate_score: str = choice("auto", *GATE_SCORES)
    check_head: bool = switch(False)
    log_every: int = whole(100, least=1)
    evaluate_every: int = whole(1000, least=1)
    checkpoint_every: int = whole(1000, least=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.gate_score == DETECTOR and not self.detects:
            raise InputError(f"gate_score={DETECTOR}: the method {self.method} has no detector")
        if self.gate_score not in ("auto", *self.gate_names):
            why = "the data has only one" if self.one_class else "this model answers with embeddings"
            raise InputError(f"gate_score={self.gate}: needs classes, but {why}")

    @property
    def detects(self) -> bool:
        return METHODS[self.method].detects

    @property
    def uses_noise(self) -> bool:
        return METHODS[self.method].uses_noise

    @property
    def gate(self) -> str:
        """The score by which the run accepts or refuses an input."""
        return (DETECTOR if self.detects else SOFTMAX) if self.gate_score == "auto" else self.gate_score

    @property
    def gates(self) -> bool:
        """Whether `predict` applies the gate without being asked to."""
        return self.detects or self.gate_score != "auto"

    @property
    def gate_names(self) -> list[str]:
        """The gate scores that a new run of this recipe gives."""
        return [
            name
            for name, score in GATE_SCORES.items()
            if (self.detects or name != DETECTOR)
            and not (score.needs_logits and (self.one_class or (self.embeds and score.fit)))
        ]

    @property
    def fits_probe(self) -> bool:
        """Whether linear heads are fitted on the frozen backbone, before any step."""
        return False

    @property
    def moves_head(self) -> bool:
        """Whether a linear head may leave `split` for a place where it pays better."""
        return True

    @property
    def has_places(self) -> bool:
        """Whether DBT's head may score every place of an input, and weight the network's mean."""
        return False

    @property
    def one_class(self) -> bool:
        """Whether the data has a single class, so that the only question is whether an input is of it."""
        return False

    @property
    def folds(self) -> int:
        """In how many folds the training files are scored, if they stand in for a validation split."""
        return 0

    @property
    def balance(self) -> bool:
        """Whether the rows are weighted, so that each class counts alike."""
        return False

    @property
    def head_learning_rate(self) -> float:
        """The learning rate of DBT's head, or 0 if it has none of its own."""
        return 0.0

    @property
    def has_gallery(self) -> bool:
        """Whether the run names people of its own."""
        return False

    @property
    def fixed_threshold(self) -> float | None:
        """The gate's threshold, if it is not set from validation scores."""
        return None

    @property
    def least_contrast(self) -> float:
        """The contrast under which an input is refused, if the training inputs' is not known."""
        return 0.0

    @property
    def logit_scale(self) -> float | None:
        """What turns the cosines to the classes into logits, if the classifier works on the sphere."""
        return None

    @property
    def starts_warm(self) -> bool:
        """Whether the backbone is a trained face network."""
        return False

    @property
    def frozen(self) -> bool:
        """Whether the backbone keeps the weights that it came with."""
        return False

    @property
    def embeds(self) -> bool:
        """Whether the run answers with an embedding, and not with a class."""
        return False

    @property
    def files(self) -> dict[str, Path]:
        """The settings that can name a file or a folder, as paths."""
        keys = ("backbone", "weights", "face_finder")
        return {key: Path(value) for key, value in vars(self).items() if key in keys}

    @property
    def summary(self) -> str:
        """The backbone and its training, in a few words."""
        return f"{self.backbone}, {'frozen' if self.frozen else f'{self.steps:,} steps'}"

    @property
    def cached_size(self) -> int | None:
        """The size at which images can be kept in memory."""
        return None

    @property
    def white(self) -> int:
        """The value of white in images of 16 bits or floats. With 0, each file has its own."""
        return 0

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """Return the recipe with `changes`. That is enough to read the data, but not yet to train."""
        if "steps" in changes and changes.get("epochs"):
            raise InputError("--set: steps and epochs both give the run's length. Set one of them")
        return dataclasses.replace(self, **{"epochs": 0.0, **changes} if "steps" in changes else changes)

    def length(self, examples: int) -> int:
        """Return the number of steps. If `examples` is 0, `epochs` has no effect."""
        return math.ceil(self.epochs * examples / self.batch_size) or self.steps

    def resolve(self, changes: Mapping[str, Any], examples: int = 0, earlier: Recipe | None = None) -> Self:
        """Return a run's recipe from this preset, with the schedule scaled to its length, or `earlier`'s."""
        wanted = self.changed(changes)
        steps = wanted.length(examples)
        if earlier is None:
            factor = steps / max(self.steps, 1)
            decay_at = tuple(max(1, round(step * factor)) for step in self.decay_at)
            earlier = dataclasses.replace(
                self, decay_at=decay_at, warmup_steps=round(self.warmup_steps * factor)
            )
        schedule = {key: changes.get(key, getattr(earlier, key)) for key in SCHEDULE}
        return dataclasses.replace(wanted, steps=steps, **schedule)


@dataclass(frozen=True, kw_only=True)
class ImageRecipe(Recipe):
    """Adds the input's size, its scaling and its augmentation."""

    image_size: int = setting(32, "a whole number from 8 to 1024", lambda value: 8 <= value <= 1024)
    centre: str = choice("grey", "channels", "pixels", "unit", "none")
    crop: bool = switch(False)
    flip: bool = switch(True)
    shift: int = whole(0, least=0)
    shift_fill: str = choice("edge", "mean")
    jitter: float = number(0.0, below=1)
    lighting: float = number(0.0)
    blur: float = number(0.0, below=1)

    @property
    def cached_size(self) -> int | None:
        return None if self.crop else self.image_size  # crops are cut from the originals


@dataclass(frozen=True, kw_only=True)
class ClassificationRecipe(ImageRecipe):
    kind = "classification"

    fraction: float = setting(1.0, "a share above 0 and up to 1, such as 2/5", lambda value: 0 < value <= 1)
    test_split: str = choice("test", "validation")


@dataclass(frozen=True, kw_only=True)
class FaceRecipe(ImageRecipe):
    """Adds the embedding and the margin losses. L_MC and Eq. 3 share the scale and the margins."""

    kind = "face"

    backbone: Verbatim = setting("resnet20", "a backbone's name or file")
    pixels: str = setting("auto", "auto, or a range such as -1..1")
    head_learning_rate: float = number(0.0)
    embedding_size: int = whole(512, least=2)
    dropout: float = number(0.4, below=1)
    class_loss: str = choice("margin", "crossentropy")
    scale: float = number(64.0, zero=False)
    m1: float = number(1.0, zero=False)
    m2: float = number(0.5, below=math.pi)
    m3: float = number(0.0)
    monotonic_margin: bool = switch(True)
    detection_loss: str = choice("hyperspherical", "binary_crossentropy")
    prototype_term: str = choice("opposite", "as_printed")
    class_sample: float = setting(
        1.0, "a share above 0 and up to 1, such as 0.1", lambda value: 0 < value <= 1
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.samples_classes and self.class_loss != "margin":
            raise InputError(f"class_sample={self.class_sample}: needs class_loss=margin")
        if self.pixels != "auto":
            pixel_scaling(self.pixels)

    @property
    def starts_warm(self) -> bool:
        return is_face_network(self.backbone)

    @property
    def least_contrast(self) -> float:
        return 2.5  # grey levels. The faintest faces in crowds have about 17

    @property
    def logit_scale(self) -> float:
        return self.scale

    def unused(self) -> dict[str, str]:
        if not self.starts_warm:
            return {"pixels": "only a trained network has a range of its own"}
        own = dict.fromkeys(("embedding_size", "dropout"), "a trained network has its own")
        return own | {"centre": "the setting pixels gives a trained network's range"}

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """Return the recipe with `changes`. A change to a trained backbone brings `WARM_START` with it."""
        backbone = changes.get("backbone", self.backbone)
        if not is_face_network(backbone) or backbone.lower() == SFACE:
            backbone = backbone.lower()  # only a path keeps its letter case
        if changes.get("pixels") in NAMED_RANGES:
            changes = {**changes, "pixels": NAMED_RANGES[changes["pixels"]]}
        defaults = WARM_START if is_face_network(backbone) and not self.starts_warm else {}
        recipe = super().changed({**defaults, **changes, "backbone": backbone})
        for key, why in recipe.unused().items():
            if getattr(recipe, key) != getattr(self, key):
                raise InputError(f"--set {key}: would have no effect, as {why}")
        return recipe

    @property
    def samples_classes(self) -> bool:
        return self.class_sample < 1

    @property
    def embeds(self) -> bool:
        return True


@dataclass(frozen=True, kw_only=True)
class SpeakerRecipe(Recipe):
    """Adds the spectrogram, and the Gaussian noise that goes on mined silence."""

    kind = "speaker"

    dropout: float = number(0.2, below=1)
    frames: int = setting(300, "a whole number from 65 to 3000", lambda value: 65 <= value <= 3000)
    spectrum: str = choice("two_sided", "one_sided", "waveform")
    magnitude: str = choice("linear", "log")
    standardize: str = choice("bins", "whole")
    gaussian_variance: float = number(1.0)

    @property
    def ignore_silence(self) -> bool:
        return False

    @property
    def longest_seconds(self) -> int:
        """How much of a sound is scored."""
        return 30 if self.spectrum == "waveform" else 300


@dataclass(frozen=True, kw_only=True)
class ToyRecipe(Recipe):
    """Adds what the paper leaves open about its three-bit example."""

    kind = "toy"

    backbone: str = choice("two_dense")
    validation_share: float = setting(0.0, "0, as every row is new", lambda value: not value)
    epochs: float = setting(0.0, "0, as every row is new", lambda value: not value)
    hidden_size: int = whole(32, least=1)
    scale: float = number(8.0, zero=False)
    deviation: float = number(0.3, zero=False)
