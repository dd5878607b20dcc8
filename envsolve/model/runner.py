"""The runner's files in a written folder, and what it needs. It must import on Python 3.6."""

import os
import sys

FILE = "runner.pyz"
RESTORED = "restored.json"  # inside it: the old names and behaviour that the plan restores
AUTHORS = "authors.json"  # beside it: which lines of the repo its authors wrote, and when
HOME = ".runner"  # holds its Python and its libraries on this machine
# A Python that will do, its cache tag, and the folders that hold the libraries for it.
PYTHON = HOME + "/python"
CHECKED = HOME + "/checked"  # the note of the last `envsolve run`
OLDEST_PYTHON = (3, 10)
LIBRARIES = {
    "msgspec": ">=0.19",
    "packaging": ">=24",
    "requests": ">=2.32.2",
    "webencodings": ">=0.5",
}


def note(*library_folders: str) -> bytes:
    """The content of PYTHON for the running Python, outside any virtual environment."""
    base = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
    return os.fsencode("\n".join([base, sys.implementation.cache_tag, *library_folders, ""]))
