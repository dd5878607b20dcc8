"""The command that builds a folder. `diagnose` prints it too. Written by envsolve."""

from typing import Any, List, Mapping


def pip_build(install: Mapping[str, Any], pep_660: bool = True) -> List[str]:
    """The folder's path goes right after these words."""
    words = ["pip", "install", "--verbose", "--no-build-isolation", "--no-deps", "--no-index"]
    words += ["--use-pep517", "--ignore-requires-python"]
    words += [f"--config-settings=--build-option={option}" for option in install["options"]]
    if install["editable"]:
        # As `setup.py develop` did: the whole folder is importable, not just its packages.
        words += ["--config-settings=editable_mode=compat"] * pep_660 + ["--editable"]
    return words
