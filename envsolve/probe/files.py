"""The small files in which setup and the probe keep their state."""

import contextlib
import hashlib
import json
import os
import sys
from pathlib import Path
from typing import Any, Dict, Iterator, List, Optional, Set

ORIGINALS = ".envsolve-originals"  # in the repo
Stamp = Optional[List[int]]  # None where there is no file
_DAMAGED: Set[Path] = set()  # the state files that a warning has named


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def user_cache() -> Path:
    """The user's folder for what envsolve keeps across repos."""
    home = os.environ.get("LOCALAPPDATA" if os.name == "nt" else "XDG_CACHE_HOME")
    return Path(home or os.path.expanduser("~/.cache"), "envsolve")


def message_of(error: BaseException) -> str:
    """An error of the repo's may fail to word itself, as click's does when given another error."""
    try:
        return str(error)
    except Exception:
        return repr(error.args)


def fingerprint(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft that then takes the place of `path`. Others may write `path` at the same time."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".envsolve-{os.urandom(6).hex()}.tmp")
    try:
        yield draft
        draft.replace(path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            draft.unlink()


def write_atomic(path: Path, data: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(data)
        if path.exists():
            draft.chmod(path.stat().st_mode)


def read_state(path: Path, **empty: object) -> Dict[str, Any]:
    """A JSON object that setup wrote, with each key of `empty`, and of that type.

    Whatever it recorded can be found out again, so one that is absent or damaged gives `empty`.
    """
    try:
        found = json.loads(path.read_text(encoding="utf-8"))
        if isinstance(found, dict):
            found = {**empty, **found}
            if all(isinstance(found[key], type(value)) for key, value in empty.items()):
                return dict(found)
    except (FileNotFoundError, NotADirectoryError):
        return empty
    except ValueError:
        pass
    if path not in _DAMAGED:
        say(f"warning: {path} is damaged, so it is ignored. `envsolve install` writes it anew.")
    _DAMAGED.add(path)
    return empty


def append_line(path: Path, *fields: object) -> None:
    """Add a line of JSON to a file that several processes write to."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(json.dumps(fields).encode() + b"\n")


def read_lines(path: Path) -> List[List[Any]]:
    """What `append_line` wrote, less any line that an interruption cut short."""
    found = []
    for line in path.read_bytes().splitlines() if path.is_file() else ():
        try:
            found.append(json.loads(line))
        except ValueError:
            continue
    return found


def stamp_of(path: object) -> Stamp:
    """The size and time of a file, or of a link itself."""
    try:
        status = os.lstat(str(path))
    except OSError:
        return None
    return [status.st_size, status.st_mtime_ns]


def checksum(path: object) -> str:
    """Of a file's content, or of where a link leads. Empty for anything else."""
    name, digest = str(path), hashlib.sha256()
    try:
        if os.path.islink(name):
            digest.update(b"link to " + os.fsencode(os.readlink(name)))
        elif not os.path.isfile(name):
            return ""
        else:
            with open(name, "rb") as file:
                for block in iter(lambda: file.read(1 << 20), b""):
                    digest.update(block)
    except OSError:
        return ""
    return digest.hexdigest()[:32]
