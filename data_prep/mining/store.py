"""Writes a noise set a shard at a time. `noise.json` names only whole shards, so a kill loses at most one."""

import shutil
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from data_prep.mining.sheets import write_contact_sheets
from dbt_tf.data.formats.images import Chain
from dbt_tf.data.formats.recordio import Pack, write_pack
from dbt_tf.data.noise.sets import FORMAT, INDEX, shard_path
from dbt_tf.utils.errors import InputError
from dbt_tf.utils.files import replacing, writing_csv
from dbt_tf.utils.storage import read_json, write_json

_COLUMNS = ("patch", "kind", "source", "left", "top", "side", "scale")


@dataclass(frozen=True)
class Patch:
    """`left`, `top` and `side` are in the pixels of the upright source photo."""

    jpeg: bytes
    kind: str
    source: str
    left: int
    top: int
    side: int


class Store:
    """A noise set that may already be partly made. `settings` must then be those that it was begun with."""

    def __init__(self, folder: Path, settings: dict[str, int | str]) -> None:
        self.folder, self.settings = folder, settings
        self.pending: list[Patch] = []
        self.shards = self.photos = 0
        self.patches: Counter[str] = Counter()
        self.left_out: Counter[str] = Counter()
        if (folder / INDEX).exists():
            self._resume()
        else:
            folder.mkdir(parents=True, exist_ok=True)
            self.commit()

    def __len__(self) -> int:
        return self.patches.total() + len(self.pending)

    def commit(self, finished: bool = False) -> None:
        if self.pending:
            self._write_shard()
        if finished:
            self._write_manifest()
            write_contact_sheets(self.folder, Chain(self._packs()))
        state = {
            name: getattr(self, name) for name in ("settings", "shards", "photos", "patches", "left_out")
        }
        write_json(self.folder / INDEX, FORMAT, {"kind": "image", "finished": finished, **state})

    def sides(self) -> np.ndarray:
        """Return each patch's side in its photo."""
        return np.concatenate([pack.labels for pack in self._packs()])

    def _resume(self) -> None:
        state = read_json(
            self.folder / INDEX, FORMAT, settings=dict, shards=int, photos=int, patches=dict, left_out=dict
        )
        if state["shards"]:
            for name, now in self.settings.items():
                if (before := state["settings"].get(name)) != now:
                    what = "other photos" if name == "sources" else f"--{name.replace('_', '-')} {before}"
                    raise InputError(
                        f"--out {self.folder}: holds a set made with {what}. Choose a new folder"
                    )
            self.shards, self.photos = state["shards"], state["photos"]
            self.patches, self.left_out = Counter(state["patches"]), Counter(state["left_out"])

    def _write_shard(self) -> None:
        path = shard_path(self.folder, self.shards)
        path.parent.mkdir(exist_ok=True)
        # The label holds the source side, so training never needs the manifest, which users may re-save.
        write_pack(path, ((patch.side, patch.jpeg) for patch in self.pending))
        with writing_csv(path.with_suffix(".csv")) as manifest:
            # Sources are absolute paths, so no cell starts like a spreadsheet's formula.
            manifest.writerows(
                (
                    number,
                    p.kind,
                    p.source,
                    p.left,
                    p.top,
                    p.side,
                    f"{int(self.settings['size']) / p.side:.3f}",
                )
                for number, p in enumerate(self.pending, start=self.patches.total())
            )
        self.patches.update(patch.kind for patch in self.pending)
        self.shards += 1
        self.pending = []

    def _write_manifest(self) -> None:
        with replacing(self.folder / "manifest.csv") as draft, draft.open("wb") as manifest:
            manifest.write(",".join(_COLUMNS).encode() + b"\r\n")
            for number in range(self.shards):
                with shard_path(self.folder, number).with_suffix(".csv").open("rb") as rows:
                    shutil.copyfileobj(rows, manifest)

    def _packs(self) -> list[Pack]:
        return [Pack(shard_path(self.folder, number)) for number in range(self.shards)]
