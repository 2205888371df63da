"""Short hashes, by which stored work is matched to its data."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from dbt_tf.utils.progress import with_progress


class _Array(Protocol):
    def tobytes(self) -> bytes: ...


def digest(*parts: str | bytes | _Array) -> str:
    """Return 16 hexadecimal digits that depend on all the texts, bytes and NumPy arrays."""
    state = hashlib.sha256()
    for part in parts:
        if isinstance(part, str):
            part = part.encode(errors="surrogatepass")
        state.update(part if isinstance(part, bytes) else part.tobytes())
    return state.hexdigest()[:16]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def files_digest(root: Path, paths: Sequence[str]) -> str:
    listed = with_progress(paths, len(paths), f"{root}: fingerprinting files")
    return digest("".join(file_digest(root / path) for path in listed))
