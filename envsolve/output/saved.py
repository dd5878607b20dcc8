"""Putting a written folder back as it was."""

from pathlib import Path

from envsolve.model import private
from envsolve.model.files import unlinked, write_atomic
from envsolve.output import added, record
from envsolve.output.folder import locks


class SavedFolder:
    """envsolve's own files in a written folder: the plan, its scripts and its locks."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files = {path: (path.read_bytes(), path.stat().st_mode) for path in self._own()}

    def _own(self) -> list[Path]:
        names = (*record.read(self._folder), record.FILE, added.FILE, private.FILE)
        paths = [*(unlinked(self._folder, name) for name in names), *locks(self._folder)]
        return [path for path in paths if path.is_file()]

    def restore(self) -> None:
        for path in set(self._own()) - self._files.keys():
            path.unlink()
        for path, (data, mode) in self._files.items():
            if not path.is_file() or path.read_bytes() != data:
                write_atomic(path, data, secret=True)
                path.chmod(mode)
