"""The git submodules that a repo declares."""

import posixpath
import re

from envsolve.model.project import Submodule
from envsolve.scanning.builds.sources import Repo, folder_of


def declared_submodules(repo: Repo) -> list[tuple[Submodule, str, int]]:
    """Return each with the .gitmodules file that declares it, and the offset there."""
    found = []
    for file in repo.ending(".gitmodules"):
        for section in re.finditer(r"^[^#;\n]{0,9}\[submodule[^\[]*", repo[file].raw, re.MULTILINE):
            pairs = re.findall(r"^[ \t]*(\w+)[ \t]*=(.*)", section[0], re.MULTILINE)
            fields = {key.lower(): _text(value) for key, value in pairs}
            path = posixpath.normpath(posixpath.join(folder_of(file), fields.get("path", "..")))
            if "url" in fields and not path.startswith(("..", "/")) and path != ".":
                url = re.sub(r"(?<=://)[^/@]*:[^/@]*@", "", fields["url"])
                found.append((Submodule(path=path, url=url), file, section.start()))
    return found


def _text(raw: str) -> str:
    return raw.encode("latin-1").decode(errors="replace").strip().strip('"')
