"""The commands that the scripts run on an environment from outside it. Written by envsolve."""

import sys
from pathlib import Path

from . import staleness
from .tools import Failure, say

COMMANDS = ("release", "tidy", "stale")


def tidy(prefix: Path, repo: Path, out: Path) -> None:
    """Finish an exchange of environments, whichever of the two has stayed."""
    from . import checkpoint, migrations, removing

    for old in removing.leaving(prefix):
        migrations.move_into_repo(old / "envsolve", repo, out)
    removing.sweep(prefix)
    checkpoint.roll_back(prefix, repo)


def main(command: str, prefix: str) -> None:
    out = Path(__file__).resolve().parent.parent
    if command == "stale":
        for why in staleness.stale_builds(Path(prefix, "envsolve"), out):
            say(f"warning: {why}. Run `envsolve install`.")
    elif command == "release":  # the script stops if this prints anything
        from .users import why_kept

        sys.stdout.buffer.write(why_kept(Path(prefix), out).encode(errors="replace"))
    else:
        from .context import REPO

        try:
            tidy(Path(prefix), REPO, out)
        except (Failure, OSError) as error:
            sys.exit(f"error: {error}")
