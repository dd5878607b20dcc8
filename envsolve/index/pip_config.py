"""pip's configuration, as pip itself reads it."""

import ast
import re
import sys
from collections.abc import Mapping

from envsolve.model import programs
from envsolve.model.errors import EnvsolveError


def pip_settings(
    python: object = sys.executable, env: Mapping[str, str] | None = None
) -> dict[str, str]:
    """What `pip install` would take for each option that the user has set."""
    done = programs.capture([python, "-m", "pip", "config", "list"], env=env)
    if done.code:  # pip's own words may quote a password
        raise EnvsolveError("pip cannot read its configuration; `pip config list` says why.")
    lines = done.stdout
    return {
        key: ast.literal_eval(value)
        for section in ("global", "install", ":env:")
        for key, value in re.findall(rf"^{section}\.([\w-]+)=(.+?)\r?$", lines, re.MULTILINE)
    }
