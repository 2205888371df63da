"""Short hashes, by which stored work is matched to its data."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from dbt_tf.utils import editions
from dbt_tf.utils.progress import with_progress


def digest(*parts: Any) -> str:
    """Takes texts, bytes and NumPy arrays."""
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
    listed = with_progress(paths, len(paths), f"{root}: fingerprinting {len(paths):,} files")
    return digest("".join(file_digest(root / path) for path in listed))


def with_content(outline: str, content: Callable[[], str]) -> str:
    """A fingerprint from that of names and sizes, which was all that the first release took."""
    return outline if editions.is_first() else digest(outline, content())
