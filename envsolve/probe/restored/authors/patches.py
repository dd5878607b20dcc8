"""The plan's patches of Python files, applied as those are loaded.

Setup patches the files themselves. Only a wheel, which cannot, adds to this module's HUNKS.
"""

import os

TYPE_CHECKING = False  # this is imported as Python starts
if TYPE_CHECKING:
    from typing import Dict, List, Tuple

HUNKS: "Dict[str, List[Tuple[bytes, bytes]]]" = {}  # the old and new lines, by a file's name


def may_apply(path: str) -> bool:
    return os.path.basename(path) in HUNKS


def applied(path: str, source: bytes) -> bytes:
    """A file is told by its name and its lines, wherever the repo lies."""
    text = plain = source.replace(b"\r\n", b"\n")
    for old, new in HUNKS.get(os.path.basename(path), ()):
        text = text if new in text else text.replace(old, new)
    return source if text == plain else text
