"""A model's config and safetensors, from a folder or from Hugging Face's hub, which only this file calls.

A folder needs `config.json`, `model.safetensors` or its shards, and `preprocessor_config.json` or
`processor_config.json`. A setting that would be ignored is refused by name. A model's own resizing, cropping,
dither, dropout and custom code are not used.
"""

from __future__ import annotations

import functools
import json
from collections.abc import Collection
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any

import huggingface_hub as hub
import numpy as np
from huggingface_hub import errors
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from dbt_tf.utils.errors import InputError, one_line
from dbt_tf.utils.files import HUB, require_size
from dbt_tf.utils.progress import say
from dbt_tf.utils.storage import MAX_JSON_BYTES

_CONFIG = "config.json"
_PREPROCESSING = "preprocessor_config.json"
_PROCESSOR = "processor_config.json"  # where transformers 5 nests the same settings
_WEIGHTS = "model.safetensors"
_SHARD_INDEX = "model.safetensors.index.json"
_USUAL_FILES = f"{_CONFIG}, {_PREPROCESSING} and {_WEIGHTS}"
# Settings that change what a model computes, each with the only value that our layers follow.
_FIXED: dict[str, object] = {
    "quantization_config": None,
    "transformers_weights": _WEIGHTS,
    "pruned_heads": {},
    "is_causal": False,
    "num_channels": 3,
    "do_flip_channel_order": False,
    "rescale_offset": False,
    "include_top": False,
    "sampling_rate": 16_000,
    "n_fft": 400,
    "hop_length": 160,
}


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
        """Open a folder, or a model on the hub, whose `model_type` is one of `families`."""
        if name.lower().startswith(HUB):
            repo = name[len(HUB) :].strip("/")
            # The cache names a folder after each commit. All files come from one, even if the branch moves.
            revision = _on_hub(repo, revision or "main", _CONFIG).parent.name
            find = functools.partial(_on_hub, repo, revision)
        elif revision:
            raise InputError(f"revision={revision}: applies to {HUB} names, not to the folder {name}")
        else:
            find = functools.partial(_in_folder, Path(name))
        config = _read_json(find(_CONFIG))
        family = str(config.get("model_type"))
        if family not in families:
            raise InputError(f"{name}: its model_type is {family}. Expected one of {', '.join(families)}")
        preprocessing = _preprocessing(find(_PREPROCESSING, _PROCESSOR))
        for key, value in (config | preprocessing).items():
            if key in _FIXED and value not in (None, _FIXED[key]):
                raise InputError(f"{name}: its {key} is {value}. Only {_FIXED[key]} is supported")
        weights = find(_WEIGHTS, _SHARD_INDEX)
        files = [weights] if weights.name == _WEIGHTS else [find(shard) for shard in _shards(weights)]
        return cls(name, revision, config, preprocessing, files)

    @property
    def family(self) -> str:
        return self.config["model_type"]

    def side(self, key: str) -> int:
        """Return a size of the config that is given as one number or as two equal ones."""
        sides = np.unique(self.config[key])
        if len(sides) != 1:
            raise InputError(f"{self.name}: its {key} is {self.config[key]}. Only a square is supported")
        return int(sides[0])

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
                raise InputError(f"{file}: damaged ({one_line(error)})") from error
        return locations


def _in_folder(folder: Path, *files: str) -> Path:
    """Return the first of these alternative files that the folder has."""
    for file in files:
        if (folder / file).is_file():
            return folder / file
    raise InputError(f"{folder / files[0]}: missing. A model's folder holds {_USUAL_FILES}")


def _on_hub(repo: str, revision: str, *files: str) -> Path:
    """Return the first of these alternative files that is cached, or else the first that the hub has."""
    lacking = []
    for file in sorted(files, key=lambda file: not cached(repo, file, revision)):
        try:
            return download(repo, file, revision)
        except NoSuchFile as error:
            lacking.append(error)
        except InputError as error:
            raise InputError(
                f"{error}. Check the name, or copy {_USUAL_FILES} from huggingface.co/{repo} into a folder, "
                "and give that as --backbone. --preset small needs no download"
            ) from error
    raise InputError(f"{lacking[0]}. A model needs {_USUAL_FILES}") from lacking[0]


def _preprocessing(path: Path) -> dict[str, Any]:
    settings = _read_json(path)
    if path.name == _PREPROCESSING:
        return settings
    for part in ("feature_extractor", "audio_processor", "image_processor"):
        if isinstance(settings.get(part), dict):
            return settings[part]
    raise InputError(f"{path}: has no feature_extractor or image_processor, and {_PREPROCESSING} is missing")


def _shards(index: Path) -> list[str]:
    """Return the names of the files in which a large model's weights come."""
    file_of_tensor = _read_json(index).get("weight_map")
    if not isinstance(file_of_tensor, dict):
        raise InputError(f"{index}: damaged (it has no weight_map)")
    return sorted({Path(str(file)).name for file in file_of_tensor.values()})


def _read_json(path: Path) -> dict[str, Any]:
    require_size(path, MAX_JSON_BYTES)
    try:
        return dict(json.loads(path.read_bytes()))
    except (RecursionError, TypeError, ValueError) as error:
        raise InputError(f"{path}: damaged ({error})") from error


class NoSuchFile(InputError):
    """The hub has the model, but not that file of it."""


def download(repo: str, file: str, revision: str) -> Path:
    """Return a model's file from the hub's cache, or else from the hub.

    The hub is not asked about what is cached, so a later upload never changes a run.

    Raises:
        InputError: With the cause, and without a final full stop, so that a caller can add its advice.
    """
    name = f"{HUB}{repo}/{file}"
    try:
        if path := cached(repo, file, revision):
            return path
        say(f"downloading {name}")
        return Path(_from_hub(repo, file, revision))
    except Exception as error:  # those of the hub and of its HTTP client share no other class
        kind = NoSuchFile if isinstance(error, errors.RemoteEntryNotFoundError) else InputError
        raise kind(f"{name}: is not cached, and the hub did not give it {_cause(error, repo)}") from error


def cached(repo: str, file: str, revision: str) -> Path | None:
    """Return a model's file if the hub's cache has it."""
    try:
        path = hub.try_to_load_from_cache(repo, file, revision=revision)
    except ValueError:  # no such name is possible, as a download will say
        return None
    return Path(path) if isinstance(path, str) else None


def _from_hub(repo: str, file: str, revision: str) -> str:
    """The library retries a server's error when it looks a file up, but not when it asks for the content."""
    try:
        return hub.hf_hub_download(repo, file, revision=revision)
    except errors.HfHubHTTPError as error:
        if not error.response.is_server_error:
            raise
    return hub.hf_hub_download(repo, file, revision=revision)


def _cause(error: Exception, repo: str) -> str:
    """Return the cause of a failed download in brackets, and after it the way in if access was denied."""
    if isinstance(error, errors.LocalEntryNotFoundError) and isinstance(error.__cause__, Exception):
        error = error.__cause__  # its own message is the same for every cause
    if not isinstance(error, errors.HfHubHTTPError):
        return f"({one_line(error) or type(error).__name__})"
    status = error.response.status_code
    reason = " ".join((error.server_message or error.response.reason_phrase).split())
    cause = f"(HTTP {status}: {reason})"
    # The hub answers alike for a private model and for one that does not exist.
    is_denied = status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
    if is_denied or isinstance(error, errors.RepositoryNotFoundError):
        return f"{cause}. If it is gated or private, get access at huggingface.co/{repo}, and set HF_TOKEN"
    return cause
