"""A model's config and safetensors, from the hub's cache, the hub, or a folder."""

from __future__ import annotations

import functools
import json
import os
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from dbt_tf.recipes.defaults import HUB
from dbt_tf.utils.errors import InputError, one_line
from dbt_tf.utils.files import require_size
from dbt_tf.utils.progress import say
from dbt_tf.utils.storage import MAX_JSON_BYTES

_CONFIG, _PREPROCESSING = "config.json", "preprocessor_config.json"
_WEIGHTS, _SHARDS = "model.safetensors", "model.safetensors.index.json"
_SECONDS_TO_ANSWER = 5


@dataclass(frozen=True)
class Checkpoint:
    """`revision` is the hub's commit, and empty for a folder."""

    name: str
    revision: str
    config: dict[str, Any]
    preprocessing: dict[str, Any]
    files: list[Path]

    @classmethod
    def open(cls, name: str, revision: str, families: Collection[str]) -> Checkpoint:
        """Uses the hub only for what its cache lacks, so a later upload never changes a run."""
        if not name.lower().startswith(HUB):
            if revision:
                raise InputError(f"revision={revision}: applies to {HUB} names, not to the folder {name}")
            return cls._read(name, "", lambda file: _in_folder(Path(name), file), families)
        os.environ.setdefault("HF_HUB_VERBOSITY", "error")
        import huggingface_hub as hub
        from huggingface_hub.errors import HFValidationError

        def read(revision: str, cached: bool) -> Checkpoint:
            def fetch(file: str) -> Path:
                return Path(hub.hf_hub_download(repo, file, revision=revision, local_files_only=cached))

            return cls._read(name, fetch(_CONFIG).parent.name, fetch, families)

        repo, revision = name[len(HUB) :].strip("/"), revision or "main"
        with suppress(FileNotFoundError, HFValidationError):
            return read(revision, cached=True)
        try:  # one quick question first, as a download tries again for minutes
            hub.get_hf_file_metadata(
                hub.hf_hub_url(repo, _CONFIG, revision=revision), timeout=_SECONDS_TO_ANSWER
            )
            say(f"{name}: downloading its weights")
            return read(revision, cached=False)
        except InputError:
            raise
        except Exception as error:  # those of the hub and of its HTTP client share no other class
            raise InputError(
                f"{name}: is not cached, and the hub did not give it ({one_line(error):.150}). Check the "
                f"name, or copy {_CONFIG}, {_PREPROCESSING} and {_WEIGHTS} from huggingface.co/{repo} into a "
                "folder, and give that as --backbone"
            ) from error

    @classmethod
    def _read(cls, name: str, revision: str, fetch: Any, families: Collection[str]) -> Checkpoint:
        config = _read_json(fetch(_CONFIG))
        if (family := str(config.get("model_type"))) not in families:
            raise InputError(f"{name}: its model_type is {family:.40}. Expected one of {', '.join(families)}")
        try:
            files = [fetch(_WEIGHTS)]
        except Exception as missing:  # a large model comes in shards; if it has none, this is the error
            try:
                shards = set(_read_json(fetch(_SHARDS))["weight_map"].values())
            except Exception:
                raise missing from None
            files = [fetch(Path(shard).name) for shard in sorted(shards)]
        return cls(name, revision, config, _read_json(fetch(_PREPROCESSING)), files)

    @property
    def family(self) -> str:
        return self.config["model_type"]

    def __contains__(self, key: str) -> bool:
        return key in self._places

    def __getitem__(self, key: str) -> np.ndarray:
        """A tensor, in PyTorch's order of axes."""
        file, stored = self._places[key]
        with safe_open(file, "np") as tensors:
            return tensors.get_tensor(stored).astype(np.float32, copy=False)

    @functools.cached_property
    def _places(self) -> dict[str, tuple[Path, str]]:
        """By the bare model's names. One with a head puts its family, or `model`, before them."""
        places = {}
        for file in self.files:
            try:
                with safe_open(file, "np") as tensors:
                    for key in list(tensors.keys()):
                        places[key.removeprefix(f"{self.family}.").removeprefix("model.")] = file, key
            except SafetensorError as error:
                raise InputError(f"{file}: damaged ({one_line(error):.200})") from error
        return places


def _in_folder(folder: Path, file: str) -> Path:
    if not (folder / file).is_file():
        raise InputError(
            f"{folder / file}: missing. A model's folder holds {_CONFIG}, {_PREPROCESSING} and {_WEIGHTS}"
        )
    return folder / file


def _read_json(path: Path) -> dict[str, Any]:
    require_size(path, MAX_JSON_BYTES)
    try:
        return dict(json.loads(path.read_bytes()))
    except (RecursionError, TypeError, ValueError) as error:
        raise InputError(f"{path}: damaged ({error})") from error
