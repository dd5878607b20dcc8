"""runner.pyz: the part of envsolve that sets an environment up, as one file."""

import functools
import importlib.util
import io
import os
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from envsolve.kb import Knowledge
from envsolve.model.files import unlinked, write_atomic
from envsolve.model.plan import Plan
from envsolve.model.runner import LIBRARIES, PYTHON, RESTORED, note
from envsolve.output import record

_PACKAGE = Path(__file__).parents[1]
_PARTS = (
    *("model", "probe", "setup"),
    *("index/__init__.py", "index/pip_config.py", "index/authors.py"),
    *("index/downloads.py", "index/git.py", "index/history.py", "index/http.py"),
    *("locking/__init__.py", "locking/relax.py", "locking/resolver.py"),
    *("locking/pip_request.py", "locking/uv_errors.py"),
    *("locking/own_conda.py", "index/channels.py"),
)
_MAIN = b"from envsolve.setup.bootstrap import main\n\nmain()\n"


def restored_table(plan: Plan, kb: Knowledge) -> bytes:
    """Return restored.json: a list of rows for each repo, with commas between the lists."""
    from envsolve.solver.compat import restored_json  # only reading a plan needs no solver

    compats = (one.recipe.compat for one in (plan, *plan.others))
    return b",".join(restored_json(one, kb, windows=plan.platform == "win-64") for one in compats)


@functools.lru_cache(maxsize=1)
def archive(restored: bytes) -> bytes:
    members = {"__main__.py": _MAIN, "envsolve/__init__.py": b"", RESTORED: restored}
    for name in (name for part in _PARTS for name in _modules_in(part)):
        with open(f"{_PACKAGE}/{name}", "rb", buffering=0) as file:
            members[f"envsolve/{name}"] = file.read().replace(b"\r\n", b"\n")
    return zipped(members)


def _modules_in(part: str) -> Iterator[str]:
    if part.endswith(".py"):
        yield part
        return
    for entry in os.scandir(f"{_PACKAGE}/{part}"):
        if entry.name.endswith(".py") or (entry.is_dir() and entry.name != "__pycache__"):
            yield from _modules_in(f"{part}/{entry.name}")


def zipped(members: Mapping[str, bytes]) -> bytes:
    """The same bytes on every machine. Builds of zlib differ, so nothing is compressed."""
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as file:
        file.comment = record.MARK.encode()
        for name in sorted(members):
            entry = zipfile.ZipInfo(name)
            entry.create_system, entry.external_attr = 3, 0o100644 << 16  # as on Unix
            file.writestr(entry, members[name])
    return data.getvalue()


def name_python(folder: Path) -> None:
    """Tell the setup scripts of this Python and its libraries, so that they need fetch none."""
    specs = filter(None, map(importlib.util.find_spec, LIBRARIES))
    places = dict.fromkeys(str(Path(spec.origin).parents[1]) for spec in specs if spec.origin)
    data = note(*places)
    if record.content(folder, PYTHON) != data:
        write_atomic(unlinked(folder, PYTHON), data)
