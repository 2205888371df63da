"""DINOv2, ViT and Whisper, from Hugging Face's hub or a folder of the same files."""

from pathlib import Path
from typing import Any

import keras

from dbt_tf.backbones import hub
from dbt_tf.backbones.blocks import with_classes
from dbt_tf.backbones.sources.source import Shape, Source, refuse_weights
from dbt_tf.recipes.defaults import HUB, is_hub
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.fingerprints import digest, file_digest

_SIDES = 168, 224  # for DINOv2, whose time grows with the area. Small images need the enlarging


class HuggingFace(Source):
    expected = f"{HUB}OWNER/NAME, or a folder with such a model's config.json"

    def spelled(self, name: str) -> str | None:
        if name.lower().startswith(HUB):
            return HUB + name[len(HUB) :].strip("/")
        return Path(name).as_posix() if is_hub(name) else None

    def settings(self, name: str, chosen: dict[str, Any], side: int | None) -> dict[str, Any]:
        checkpoint = hub.open_checkpoint(name, chosen.get("revision", ""))
        config, hears = checkpoint.config, checkpoint.family == "whisper"
        if hears != (side is None):
            raise InputError(
                f"--backbone {name}: takes {'sound' if hears else 'images'}, and the data is not"
            )
        decided: dict[str, Any] = {"spectrum": "waveform"} if hears else {"centre": "none"}
        if odd := [key for key, value in decided.items() if chosen.get(key, value) != value]:
            raise InputError(
                f"{odd[0]}={chosen[odd[0]]}: does not apply to {name}, which has its own preprocessing"
            )
        with hub.faults_of(checkpoint):
            decided["split"] = (
                f"block{max(1, config['encoder_layers' if hears else 'num_hidden_layers'] // 4)}"
            )
            if side is not None:
                patches = round(min(max(side, _SIDES[0]), _SIDES[1]) / config["patch_size"])
                fitted = patches * config["patch_size"]
                decided["image_size"] = fitted if checkpoint.family == "dinov2" else config["image_size"]
        return decided | chosen | {"revision": checkpoint.revision}

    def classifier(self, recipe: Any, shape: Shape, classes: int) -> keras.Model:
        refuse_weights(recipe)
        return with_classes(
            hub.features(hub.open_checkpoint(recipe.backbone, recipe.revision), shape), classes
        )

    def fingerprint(self, name: str) -> str | None:
        if name.startswith(HUB):
            return None  # the recipe has its revision
        checkpoint = hub.open_checkpoint(name)
        return digest(str((checkpoint.config, checkpoint.preprocessing)), *map(file_digest, checkpoint.files))
