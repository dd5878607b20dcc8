"""Asking a package's build backend for the requirements that its setup.py computes."""

import tempfile
from email.parser import HeaderParser
from pathlib import Path

from envsolve.model.errors import EnvsolveError
from envsolve.model.files import decode
from envsolve.setup import probing
from envsolve.setup.context import Setup


def requirements_of(setup: Setup, folder: str) -> list[str]:
    """Return its `Requires-Dist` lines. Its setup.py runs confined, so it changes nothing."""
    with tempfile.TemporaryDirectory() as answers, tempfile.TemporaryFile() as log:
        words = [setup.repo / folder, answers]
        worked = probing.run_confined(setup, "backend", words, log, [answers])
        file = next(Path(answers).glob("*.dist-info/METADATA"), None)
        if not (worked and file):
            log.seek(0)
            last = log.read().decode(errors="replace").strip().splitlines()[-1:]
            raise EnvsolveError("".join(last) or "it wrote no metadata")
        return HeaderParser().parsestr(decode(file.read_bytes())).get_all("Requires-Dist", [])
