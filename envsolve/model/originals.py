"""REPO/.envsolve-originals: the original of each patched file, and the change that was made.

They only tell which lines are the patch's. The file in the working tree is the truth.
"""

from pathlib import Path

from envsolve.model import diffs
from envsolve.model.errors import EnvsolveError
from envsolve.probe.files import ORIGINALS

APPLIED = ".envsolve-applied"  # ends the name of a change


def inside(folder: Path, name: str) -> Path:
    path = folder / name
    if folder not in path.resolve().parents:
        raise EnvsolveError(
            f"{path} leads out of {folder}, so it is not written. Remove that link."
        )
    return path.resolve()


def content(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""


def patched_files(repo: Path) -> list[str]:
    records = sorted((repo / ORIGINALS).rglob("*" + APPLIED))
    return [path.relative_to(repo / ORIGINALS).as_posix().removesuffix(APPLIED) for path in records]


def changes(repo: Path) -> dict[str, bytes]:
    """The change that is in each patched file, as a diff."""
    return {name: content(repo / ORIGINALS / (name + APPLIED)) for name in patched_files(repo)}


def unpatched(repo: Path, name: str, data: bytes) -> bytes | None:
    """A file's `data` without what setup changed in it; None if those lines were edited."""
    record = repo / ORIGINALS / (name + APPLIED)
    if not record.is_file():
        return data
    original = content(inside(repo / ORIGINALS, name))
    result = diffs.patched(original, diffs.parse(record.read_bytes())[1])
    return None if result is None else diffs.taken_back(data, original, result)
