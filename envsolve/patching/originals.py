"""Sources as their authors wrote them, whether or not setup has patched them since."""

from pathlib import Path

FOLDER = ".envsolve-originals"


def saved_original(root: Path, path: str) -> Path | None:
    """The copy of `path` that setup keeps while it is patched."""
    saved = root / FOLDER / path
    return saved if saved.is_file() and saved.resolve().is_relative_to(root.resolve()) else None
