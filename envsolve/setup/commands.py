"""pip's commands for a build. `diagnose` prints them too."""

from envsolve.model.plan.builds import Install

PIP_INSTALL = ("pip", "install", "--no-deps", "--no-index", "--ignore-requires-python")


def pip_build(install: Install, pep_660: bool = True) -> list[str]:
    """Return the words after `python -m` and before the folder."""
    words = [*PIP_INSTALL[:2], "--verbose", "--no-build-isolation", *PIP_INSTALL[2:]]
    words.append("--use-pep517")
    words += [f"--config-settings=--build-option={option}" for option in install.options]
    if install.editable:
        # As `setup.py develop` did: the whole folder is importable, not just its packages.
        if pep_660:
            words.append("--config-settings=editable_mode=compat")
        words.append("--editable")
    return words
