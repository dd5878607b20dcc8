"""pip's configuration, as pip itself reads it. Written by envsolve."""

import ast
import re
import subprocess
import sys
from typing import Dict

from .tools import Failure


def pip_settings() -> Dict[str, str]:
    """What `pip install` would take for each option that the user has set."""
    command = [sys.executable, "-m", "pip", "config", "list"]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    if done.returncode:  # pip's own words may quote a password
        raise Failure("pip cannot read its configuration; `pip config list` says why.")
    lines = done.stdout.decode(errors="replace")
    return {
        key: ast.literal_eval(value)
        for section in ("global", "install", ":env:")
        for key, value in re.findall(rf"^{section}\.([\w-]+)=(.+?)\r?$", lines, re.MULTILINE)
    }
