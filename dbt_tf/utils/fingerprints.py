"""Short hashes, by which stored work is matched to its data."""

import hashlib
from typing import Any


def digest(*parts: Any) -> str:
    """Takes texts and NumPy arrays."""
    state = hashlib.sha256()
    for part in parts:
        state.update(part.encode(errors="surrogatepass") if isinstance(part, str) else part.tobytes())
    return state.hexdigest()[:16]
