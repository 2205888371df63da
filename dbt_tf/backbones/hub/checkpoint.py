"""A model's config and safetensors, from the hub's cache, the hub, or a folder."""

from __future__ import annotations

import functools
import json
import os
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from dbt_tf.recipes.defaults import HUB
from dbt_tf.utils.errors import InputError, one_line
from dbt_tf.utils.files import require_size
from dbt_tf.utils.progress import say
from dbt_tf.utils.storage import MAX_JSON_BYTES

_CONFIG = "config.json"
_PREPROCESSING = "preprocessor_config.json"
_WEIGHTS = "model.safetensors"
_SHARD_INDEX = "model.safetensors.index.json"
_SECONDS_TO_ANSWER = 5


@dataclass(frozen=True)
class Checkpoint:
    """A pretrained model's settings and weight files. `checkpoint[key]` reads one tensor.

    `revision` is the hub's commit, and empty for a folder.
    """

    name: str
    revision: str
    config: dict[str, Any]
    preprocessing: dict[str, Any]
    files: list[Path]

    @classmethod
    def open(cls, name: str, revision: str, families: Collection[str]) -> Checkpoint:
        """Open a folder, or a model on the hub, whose `model_type` is one of `families`.

        The hub is asked only for what its cache lacks, so a later upload never changes a run.
        """
        if not name.lower().startswith(HUB):
            if revision:
                raise InputError(f"revision={revision}: applies to {HUB} names, not to the folder {name}")
            return cls._read(name, "", lambda file: _in_folder(Path(name), file), families)
        os.environ.setdefault("HF_HUB_VERBOSITY", "error")
        import huggingface_hub as hub
        from huggingface_hub.errors import HFValidationError

        repo = name[len(HUB) :].strip("/")
        revision = revision or "main"

        def read(cached: bool) -> Checkpoint:
            def fetch(file: str) -> Path:
                return Path(hub.hf_hub_download(repo, file, revision=revision, local_files_only=cached))

            commit = fetch(_CONFIG).parent.name  # the cache names each snapshot's folder after its commit
            return cls._read(name, commit, fetch, families)

        with suppress(FileNotFoundError, HFValidationError):
            return read(cached=True)
        try:  # one quick question first, as a download tries again for minutes
            hub.get_hf_file_metadata(
                hub.hf_hub_url(repo, _CONFIG, revision=revision), timeout=_SECONDS_TO_ANSWER
            )
            say(f"{name}: downloading its weights")
            return read(cached=False)
        except InputError:
            raise
        except Exception as error:  # those of the hub and of its HTTP client share no other class
            raise InputError(
                f"{name}: is not cached, and the hub did not give it ({one_line(error):.150}). Check the "
                f"name, or copy {_CONFIG}, {_PREPROCESSING} and {_WEIGHTS} from huggingface.co/{repo} into a "
                "folder, and give that as --backbone. --preset small needs no download"
            ) from error

    @classmethod
    def _read(
        cls, name: str, revision: str, fetch: Callable[[str], Path], families: Collection[str]
    ) -> Checkpoint:
        """Read a checkpoint through `fetch`, which gives the local path of a file of the given name."""
        config = _read_json(fetch(_CONFIG))
        family = str(config.get("model_type"))
        if family not in families:
            raise InputError(f"{name}: its model_type is {family:.40}. Expected one of {', '.join(families)}")
        try:
            files = [fetch(_WEIGHTS)]
        except Exception as missing:  # a large model comes in shards; if it has none, this is the error
            try:
                shards = set(_read_json(fetch(_SHARD_INDEX))["weight_map"].values())
            except Exception:
                raise missing from None
            files = [fetch(Path(shard).name) for shard in sorted(shards)]
        return cls(name, revision, config, _read_json(fetch(_PREPROCESSING)), files)

    @property
    def family(self) -> str:
        return self.config["model_type"]

    def __contains__(self, key: str) -> bool:
        return key in self._locations

    def __getitem__(self, key: str) -> NDArray[np.float32]:
        """Read a tensor, with its axes in PyTorch's order."""
        file, stored_key = self._locations[key]
        with safe_open(file, "np") as tensors:
            return tensors.get_tensor(stored_key).astype(np.float32, copy=False)

    @functools.cached_property
    def _locations(self) -> dict[str, tuple[Path, str]]:
        """Each tensor's file and its key in that file, by its key in a model without a task head.

        A model with such a head prefixes its keys with its family, or with `model`.
        """
        locations = {}
        for file in self.files:
            try:
                with safe_open(file, "np") as tensors:
                    for stored_key in list(tensors.keys()):
                        key = stored_key.removeprefix(f"{self.family}.").removeprefix("model.")
                        locations[key] = file, stored_key
            except SafetensorError as error:
                raise InputError(f"{file}: damaged ({one_line(error):.200})") from error
        return locations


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
