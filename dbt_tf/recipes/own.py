"""The recipes for a user's own data and models: those of `train`, `compare` and `gate`."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any

from dbt_tf.recipes.gate_scores import DETECTOR, GATE_SCORES
from dbt_tf.recipes.recipe import SFACE, FaceRecipe, ImageRecipe, Recipe, SpeakerRecipe, is_face_network
from dbt_tf.recipes.settings import Verbatim, choice, setting, switch, whole
from dbt_tf.utils.errors import InputError

YUNET, MTCNN = "yunet", "mtcnn"

FOR_A_PROBE = {  # the settings that a frozen backbone uses
    *("method", "seed", "backbone", "revision", "weights", "split", "validation_share", "gate_score"),
    *("folds", "check_head", "white", "ignore_silence", "weighted_mean"),
    *("balance", "choose_split", "image_size", "centre", "frames", "spectrum", "magnitude", "standardize"),
}


@dataclass(frozen=True, kw_only=True)
class OwnRecipe(Recipe):
    """Adds a backbone that may be pretrained. After a linear probe it may stay frozen, and make no step."""

    backbone: Verbatim = setting("resnet8", "a backbone's name or file")
    revision: Verbatim = setting("", "a commit, branch or tag of the hub")
    start: str = choice("fresh", "probe")
    frozen: bool = switch(False)
    folds: int = setting(
        0, "0, or a whole number from 2 to 100", lambda value: value == 0 or 2 <= value <= 100
    )
    balance: bool = switch(False)
    choose_split: bool = switch(False)
    weighted_mean: bool = switch(False)
    one_class: bool = switch(False)
    steps: int = setting(1000, "a whole number from 1 up", lambda value: 0 <= value < 2**31)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.frozen and (self.steps or not self.fits_probe):
            raise InputError("frozen=true: is for --preset pretrained, which makes no step")
        if self.folds and (self.validation_share or not self.frozen):
            raise InputError(f"folds={self.folds}: is for --preset pretrained, without a validation_share")
        if not self.frozen and not self.steps:
            raise InputError("steps=0: expected a whole number from 1 up")

    @property
    def fits_probe(self) -> bool:
        return self.start == "probe"

    @property
    def moves_head(self) -> bool:
        return self.choose_split or not self.fits_probe

    @property
    def has_places(self) -> bool:
        return self.weighted_mean and self.detects

    @property
    def network_options(self) -> dict[str, Any]:
        """The settings that go to the function that builds the backbone."""
        return {"with_places": True} if self.has_places else {}

    def unused(self) -> dict[str, str]:
        unused = {"frozen": "the preset decides that"}
        if self.fits_probe:
            unused["head_width"] = "a probe's head is linear"
        else:
            unused["choose_split"] = "only a probe's head can move"
        if not self.frozen:
            unused["folds"] = "only a frozen backbone is scored in folds"
            unused["weighted_mean"] = "only a frozen backbone's mean is weighted"
        else:
            for_training = (field.name for field in dataclasses.fields(self) if field.name not in FOR_A_PROBE)
            unused |= dict.fromkeys(for_training, "the backbone is frozen. --preset finetune trains it")
        if self.frozen and not self.detects:
            unused |= dict.fromkeys(
                ("split", "choose_split", "check_head", "weighted_mean"), "there is no head without --noise"
            )
        return unused | {"one_class": "the data decides that"}


@dataclass(frozen=True, kw_only=True)
class OwnImageRecipe(OwnRecipe, ImageRecipe):
    kind = "own_image"

    weights: Verbatim = setting("default", "default, none, or a file of weights")
    derived_noise: str = choice("both", "tiles", "turns")
    white: int = whole(0, least=0)

    @property
    def cached_size(self) -> int | None:
        return None if self.frozen else super().cached_size  # a frozen backbone reads each image once


@dataclass(frozen=True, kw_only=True)
class OwnSoundRecipe(OwnRecipe, SpeakerRecipe):
    kind = "own_sound"

    backbone: Verbatim = setting("vggm_small", "a backbone's name or file")
    ignore_silence: bool = switch(False)

    @property
    def network_options(self) -> dict[str, Any]:
        if self.backbone.startswith("vggm"):
            return {"dropout": self.dropout}
        return super().network_options | ({"ignore_silence": True} if self.ignore_silence else {})

    def unused(self) -> dict[str, str]:
        if self.ignore_silence and self.spectrum != "waveform":
            return super().unused() | {"ignore_silence": "only Whisper has that choice"}
        own = ("magnitude", "standardize", "dropout") if self.spectrum == "waveform" else ()
        return super().unused() | dict.fromkeys(own, "this backbone takes the waveform")


@dataclass(frozen=True, kw_only=True)
class PeopleRecipe(FaceRecipe):
    """For the preset `faces`: a trained face network that stays frozen, and gives its own `image_size`."""

    kind = "people"

    backbone: Verbatim = setting(SFACE, f"{SFACE}, an .onnx file or a .keras file", is_face_network)
    batch_size: int = whole(16, least=2)  # more faces at once take more memory, and no less time
    face_finder: Verbatim = setting(  # a stored run that lacks this setting has MTCNN
        MTCNN,
        f"{YUNET}, {MTCNN} or an .onnx file of YuNet",
        lambda name: name.lower() in (YUNET, MTCNN) or name.lower().endswith(".onnx"),
    )

    @property
    def frozen(self) -> bool:
        return True

    @property
    def has_gallery(self) -> bool:
        return True

    @property
    def has_yunet(self) -> bool:
        return self.face_finder.lower() != MTCNN

    @property
    def fixed_threshold(self) -> float:
        return 0.0  # faces like the gallery's would set it too high

    @property
    def gate_names(self) -> list[str]:
        return [DETECTOR] if self.detects else []

    def unused(self) -> dict[str, str]:
        known = {"method", "seed", "backbone", "pixels", "image_size", "face_finder"}
        return {x.name: "the network is frozen" for x in dataclasses.fields(self) if x.name not in known}

    def as_json(self) -> dict[str, Any]:
        return self.in_use()


@dataclass(frozen=True, kw_only=True)
class KerasRecipe(Recipe):
    """For a model that the user has fitted. Only its input and its gate are known, and not its training.

    Args:
        input_shape: Without the batch. A free length is 0.
    """

    kind = "keras"

    backbone: Verbatim = setting("model", "the model's name")
    input_shape: tuple[int, ...] = setting((), "lengths")
    input_dtype: str = setting("float32", "a type of NumPy")
    embeds: bool = switch(False)

    @property
    def shape(self) -> tuple[int | None, ...]:
        """The input's shape, with the batch, as Keras writes it."""
        return (None, *(length or None for length in self.input_shape))

    @property
    def gate_names(self) -> list[str]:
        return [name for name in super().gate_names if not (self.embeds and GATE_SCORES[name].needs_logits)]

    @property
    def summary(self) -> str:
        return f"{self.backbone}, fitted by Keras"

    def unused(self) -> dict[str, str]:
        known = {"method", "backbone", "gate_score", "input_shape", "input_dtype", "embeds"}
        known |= {"split"} if self.detects else set()
        return {x.name: "the user has trained it" for x in dataclasses.fields(self) if x.name not in known}

    def as_json(self) -> dict[str, Any]:
        return self.in_use()
