"""The places where `--backbone` finds a network, and what each decides about a run's settings."""

import re
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import keras

from dbt_tf import backbones
from dbt_tf.backbones import hub
from dbt_tf.backbones.applications import application, weights_file
from dbt_tf.backbones.blocks import Shape, with_classes
from dbt_tf.backbones.keras_file import from_file, load, scales_itself
from dbt_tf.modeling.graph import flatten
from dbt_tf.recipes.own import OwnRecipe
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import HUB, is_hub
from dbt_tf.utils.fingerprints import digest, file_digest
from dbt_tf.utils.progress import say

# DINOv2 takes images of any size. Small ones need enlarging, and its time grows with the area.
_MIN_SIDE = 168
_MAX_SIDE = 224


class Source(ABC):
    """A place where `--backbone` finds networks.

    Attributes:
        expected: The names that this source takes, in words that complete the error "expected ...".
        pretrained: Whether its networks come with trained weights, and so get a gentler recipe.
        exports: Whether all its networks are known to export. If not, an export is tried before training.
    """

    expected: str
    pretrained = True
    exports = True

    @abstractmethod
    def spelled(self, name: str) -> str | None:
        """Return `name` as this source spells it, or None if it has no such network."""

    @abstractmethod
    def classifier(self, recipe: OwnRecipe, shape: Shape, classes: int) -> keras.Model:
        """Build `recipe.backbone` as a functional model from inputs of `shape` to logits."""

    def settings(self, name: str, chosen: dict[str, Any], side: int | None) -> dict[str, Any]:
        """Return the user's `chosen` settings, and those that the network decides, such as its input's size.

        `side` is the side of a typical image in the data, or None for sound.
        """
        return chosen

    def has_places(self, name: str, chosen: dict[str, Any]) -> bool:
        """Return whether the network ends in a mean over places, which a head at its `split` can weight."""
        return False

    def notes(self, recipe: OwnRecipe) -> list[str]:
        """Return sentences that tell the user what was decided about the network on their behalf."""
        return []

    def fingerprint(self, recipe: OwnRecipe) -> str | None:
        """Return a hash of any files that may change under the same name, so that resuming can check them."""
        return None


class KerasFile(Source):
    expected = "a .keras file"
    exports = False

    def spelled(self, name: str) -> str | None:
        return name if name.lower().endswith(".keras") else None

    def classifier(self, recipe: OwnRecipe, shape: Shape, classes: int) -> keras.Model:
        _refuse_weights(recipe)
        policy = keras.config.dtype_policy().name
        if policy != "float32":
            raise InputError(
                f"precision={policy}: does not apply to {recipe.backbone}, whose layers keep their own"
            )
        return with_classes(from_file(recipe.backbone, shape), classes)

    def settings(self, name: str, chosen: dict[str, Any], side: int | None) -> dict[str, Any]:
        if side is None:
            return chosen
        model = load(name)
        own_scaling = scales_itself(model)
        if not own_scaling and "centre" not in chosen:
            say(
                f"warning: {name} does not scale its input, so it gets pixels from -1 to 1. If it was "
                "trained on 0 to 1, add --set centre=unit; if on 0 to 255, centre=none"
            )
        decided: dict[str, Any] = {"centre": "none" if own_scaling else "grey"}
        input_height = model.inputs[0].shape[1]
        if input_height:
            decided["image_size"] = input_height
        return decided | chosen

    def notes(self, recipe: OwnRecipe) -> list[str]:
        operations = [call.operation for call in flatten(load(recipe.backbone)).calls]
        frozen = [layer for layer in operations if getattr(layer, "weights", ()) and not layer.trainable]
        if frozen and not recipe.frozen:
            return [f"{recipe.backbone} has {len(frozen):,} frozen layer(s). They train too."]
        return []

    def fingerprint(self, recipe: OwnRecipe) -> str:
        if not Path(recipe.backbone).is_file():
            raise InputError(f"{recipe.backbone}: no such file")
        return file_digest(Path(recipe.backbone))


class Ours(Source):
    expected = f"one of: {', '.join(backbones.names())}"
    pretrained = False

    def spelled(self, name: str) -> str | None:
        return name.lower() if name.lower() in backbones.names() else None

    def classifier(self, recipe: OwnRecipe, shape: Shape, classes: int) -> keras.Model:
        _refuse_weights(recipe)
        name = recipe.backbone
        if backbones.embeds(name):
            return with_classes(backbones.build(name, shape), classes)
        return backbones.build(name, shape, classes, **recipe.network_options)


class Applications(Source):
    expected = "a name from keras.applications such as MobileNetV2 or EfficientNetB0"

    def spelled(self, name: str) -> str | None:
        names = {known.lower(): known for known in dir(keras.applications) if known[0].isupper()}
        return names.get(name.lower().removeprefix("keras.applications."))

    def classifier(self, recipe: OwnRecipe, shape: Shape, classes: int) -> keras.Model:
        return with_classes(application(recipe.backbone, shape, _weights(recipe)), classes)

    def settings(self, name: str, chosen: dict[str, Any], side: int | None) -> dict[str, Any]:
        if side is None:
            raise InputError(
                f"--backbone {name}: takes photos. For sound, try vggm_small, vggm or resnet_small"
            )
        return {"centre": "none"} | chosen  # the network has its own preprocessing

    def fingerprint(self, recipe: OwnRecipe) -> str | None:
        file = weights_file(_weights(recipe))
        return file_digest(file) if file else None


class HuggingFace(Source):
    expected = f"{HUB}OWNER/NAME, or a folder with such a model's config.json"

    def spelled(self, name: str) -> str | None:
        if name.lower().startswith(HUB):
            return HUB + name[len(HUB) :].strip("/")
        return Path(name).as_posix() if is_hub(name) else None

    def settings(self, name: str, chosen: dict[str, Any], side: int | None) -> dict[str, Any]:
        checkpoint = hub.open_checkpoint(name, chosen.get("revision", ""))
        config = checkpoint.config
        takes_sound = checkpoint.family == "whisper"
        data_is_sound = side is None
        if takes_sound != data_is_sound:
            kind = "sound" if takes_sound else "images"
            raise InputError(f"--backbone {name}: takes {kind}, and the data is not")
        decided: dict[str, Any] = {"spectrum": "waveform"} if takes_sound else {"centre": "none"}
        for key, value in decided.items():
            if chosen.get(key, value) != value:
                raise InputError(
                    f"{key}={chosen[key]}: does not apply to {name}, which has its own preprocessing"
                )
        with hub.as_input_errors(checkpoint):
            blocks = config["encoder_layers" if takes_sound else "num_hidden_layers"]
            decided["split"] = f"block{max(1, blocks // 4)}"
            if side is not None:
                patch = checkpoint.side("patch_size")
                fitted = round(min(max(side, _MIN_SIDE), _MAX_SIDE) / patch) * patch
                decided["image_size"] = (
                    checkpoint.side("image_size") if checkpoint.family == "vit" else fitted
                )
            else:
                decided["ignore_silence"] = True
        return decided | chosen | {"revision": checkpoint.revision}

    def has_places(self, name: str, chosen: dict[str, Any]) -> bool:
        family = hub.open_checkpoint(name, chosen["revision"]).family
        return family != "vit" and bool(re.fullmatch(r"block\d+", str(chosen["split"])))

    def classifier(self, recipe: OwnRecipe, shape: Shape, classes: int) -> keras.Model:
        _refuse_weights(recipe)
        checkpoint = hub.open_checkpoint(recipe.backbone, recipe.revision)
        return with_classes(hub.features(checkpoint, shape, **recipe.network_options), classes)

    def fingerprint(self, recipe: OwnRecipe) -> str | None:
        if recipe.backbone.startswith(HUB):
            return None  # the recipe has its revision
        checkpoint = hub.open_checkpoint(recipe.backbone)
        return digest(str((checkpoint.config, checkpoint.preprocessing)), *map(file_digest, checkpoint.files))


def find_source(name: str) -> tuple[Source, str]:
    """Return the first source that has the network `name`, and the name as that source spells it.

    An exact match comes first, since letter case alone tells Keras's `ResNet50` from our `resnet50`.
    """
    sources: list[Source] = [KerasFile(), Ours(), Applications(), HuggingFace()]
    matches = []
    for source in sources:
        spelled = source.spelled(name)
        if spelled:
            matches.append((source, spelled))
    if not matches:
        raise InputError(f"--backbone {name}: expected {'; or '.join(source.expected for source in sources)}")
    exact_matches = [(source, spelled) for source, spelled in matches if spelled == name]
    return (exact_matches or matches)[0]


def _weights(recipe: OwnRecipe) -> str:
    return str(recipe.as_json().get("weights", "default"))  # sounds have no such setting


def _refuse_weights(recipe: OwnRecipe) -> None:
    if _weights(recipe).lower() != "default":
        raise InputError(
            f"weights={_weights(recipe)}: applies to keras.applications, not to {recipe.backbone}"
        )
