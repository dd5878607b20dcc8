"""What lets code that was written on Linux run on Windows. linux_only.toml names each part."""

import sys
from typing import Set

_told: Set[str] = set()


def tell(text: str) -> None:
    """Say once what is done in another way."""
    if text not in _told and sys.stderr:
        _told.add(text)
        print(f"envsolve: {text}", file=sys.stderr, flush=True)
