"""Short hashes, by which stored work is matched to its data."""

import hashlib
from pathlib import Path
from typing import Any


def digest(*parts: Any) -> str:
    """Takes texts and NumPy arrays."""
    state = hashlib.sha256()
    for part in parts:
        state.update(part.encode(errors="surrogatepass") if isinstance(part, str) else part.tobytes())
    return state.hexdigest()[:16]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
