"""Runs a compiler, unless the cache holds the object that it would make. Written by envsolve.

    python caching.py SETTINGS COMPILER ARGUMENTS...

An object is found by the compilers, the flags and the source. It is used only if every folder on
the include path still shows the same headers, so the folders themselves may be anywhere.
"""

import contextlib
import hashlib
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import IO, Any, Dict, Iterator, List, NamedTuple, Optional, Set

_SOURCE = re.compile(r"[^-].*\.(c|cc|cpp|cxx|cu)")
_FOLDER = re.compile(r"(-I|-isystem|-iquote|-idirafter|--include-path|--system-include)=?(.*)")
_WITH_VALUE = {"-o": "-o", "-MF": "-MF", "--dependency-output": "-MF", "-MT": "-MT"}
_DEPENDENCIES = ("-MD", "-MMD", "-MP", "--generate-dependencies-with-compile")
# These read or write files that the cache would not know of.
_UNCACHED = re.compile(
    r"@.*|-(E|S|M|MM|MQ|optf|keep|ptx|cubin|fatbin|gsplit-dwarf|Wp,-M.*|fprofile.*|save-temps.*)"
    r"|--(options-file|keep|coverage|ptx|cubin|fatbin).*|(-arch=|--gpu-architecture=)?native"
)
_SEARCHED = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")


def folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("ENVSOLVE_CACHE") or os.path.join(home, "envsolve"), "objects")


class Call(NamedTuple):
    source: str
    named: Dict[str, str]  # the values of -o, -MF and -MT
    folders: List[str]  # the source's, then the include path
    flags: List[str]  # with no place in them
    words: List[str]  # to run, less those that ask for a list of headers


def parse(arguments: List[str], prefix: str) -> Optional[Call]:
    """Nothing, unless it compiles one source to one object."""
    sources, named, folders, flags = [], {}, [], []
    words: List[str] = []
    rest = iter(arguments)
    for word in rest:
        include = _FOLDER.fullmatch(word)
        if _UNCACHED.fullmatch(word) or (include and "," in word):
            return None
        if word in _WITH_VALUE:
            named[_WITH_VALUE[word]] = next(rest, "")
        elif word in _DEPENDENCIES:
            named["-MD"] = word
        elif include:
            place = include[2] or next(rest, "")
            words += [word] if include[2] else [word, place]
            folders.append(place)
            flags.append(include[1])
        elif _SOURCE.fullmatch(word) and words[-1:] not in (["-D"], ["-include"]):
            sources.append(word)
            words.append(word)
        else:
            words.append(word)
            flags.append(word if word.startswith("-D") else word.replace(prefix, "{prefix}"))
    if len(sources) != 1 or "-c" not in words or not os.path.isfile(sources[0]):
        return None
    for name in _SEARCHED:
        places = os.environ[name].split(":") if os.environ.get(name) else []
        folders += places
        flags.append(f"{name}*{len(places)}")
    for name in ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"):  # how many threads changes no object
        flags.append(re.sub(r"(?<!\S)(-t|--threads)[ =]\d+", "", os.environ.get(name, "")).strip())
    if "=native" in " ".join(flags):
        flags += re.findall(r"(?m)^(?:model name|flags|Features).*", _text("/proc/cpuinfo"))[:2]
    named.setdefault("-o", os.path.splitext(os.path.basename(sources[0]))[0] + ".o")
    places = [os.path.abspath(place) for place in (os.path.dirname(sources[0]), *folders)]
    return Call(sources[0], named, places, flags, words)


def _text(path: str) -> str:
    return os.fsdecode(Path(path).read_bytes())


def _sum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def _names(call: Call, files: List[str], prefix: str) -> List[str]:
    """Each name by which one of these files could have been included."""
    names: Set[str] = set()
    nearby: Set[str] = set()
    for file in files:
        inside = [file[len(f) + 1 :] for f in call.folders if file.startswith(f + "/")]
        if file.startswith(prefix + "/"):
            names.update(inside or ["{prefix}" + file[len(prefix) :]])
        elif inside:
            names.update(inside)
            nearby.update(map(os.path.dirname, inside))
        else:  # a header of the system, or one that was reached through ../
            names.update((file,) * file.startswith(("/usr/", "/opt/")))
            names.update((os.path.relpath(file, call.folders[0]),) * (file not in names))
        names.add(os.path.basename(file))
    # A quoted name is first looked for beside the header that asks for it.
    own = [os.path.basename(file) for file in files if not file.startswith((prefix, "/usr/"))]
    if len(nearby) * len(own) < 20_000:
        names.update(os.path.join(place, name) for place in nearby for name in own)
    return sorted(names)


def _shown(call: Call, names: List[str], prefix: str) -> Dict[str, str]:
    """The files that the call's folders hold by these names, each under its place in the search."""
    found = {n: n.replace("{prefix}", prefix) for n in names if n.startswith(("/", "{prefix}"))}
    found.update((n, os.path.join(call.folders[0], n)) for n in names if n.startswith("../"))
    for number, place in enumerate(call.folders):
        top = set(os.listdir(place)) if os.path.isdir(place) else ()
        here = (name for name in names if name.partition("/")[0] in top)
        found.update((f"{number} {name}", os.path.join(place, name)) for name in here)
    return {key: path for key, path in found.items() if os.path.isfile(path)}


def _state(shown: Dict[str, str]) -> str:
    sums = {path: _sum(Path(path).read_bytes()) for path in set(shown.values())}
    return _sum(
        json.dumps({key: sums[path] for key, path in shown.items()}, sort_keys=True).encode()
    )


def _put(path: Path, data: bytes) -> None:
    """Others may write the same file at once, on other machines too."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{os.urandom(8).hex()}.tmp")
    draft.write_bytes(data)
    draft.replace(path)


def _restore(entry: Path, call: Call, prefix: str) -> Optional[List[str]]:
    """Writes the object, if there is one that fits, and returns the files that it depends on."""
    for listing in entry.glob("*.json"):
        with contextlib.suppress(OSError, ValueError):  # it may be pruned meanwhile
            shown = _shown(call, json.loads(listing.read_bytes()), prefix)
            kept = entry / f"{listing.stem}-{_state(shown)}.o"
            data = kept.read_bytes()
            if data[:32].decode() == _sum(data[32:]):
                Path(call.named["-o"]).write_bytes(data[32:])
                with contextlib.suppress(OSError):
                    os.utime(str(entry))
                return sorted(set(shown.values()))
    return None


def _store(entry: Path, call: Call, files: List[str], prefix: str, started: float) -> None:
    with contextlib.suppress(OSError):  # a cache that cannot be written costs only time
        names = _names(call, files, prefix)
        shown, listing = _shown(call, names, prefix), json.dumps(names).encode()
        state, data = _state(shown), Path(call.named["-o"]).read_bytes()
        if all(os.stat(path).st_mtime <= started for path in shown.values()):
            _put(entry / f"{_sum(listing)}-{state}.o", _sum(data).encode() + data)
            _put(entry / f"{_sum(listing)}.json", listing)


def _note(variable: str, *lines: str) -> None:
    if os.environ.get(variable):
        with open(os.environ[variable], "ab") as file:
            file.write(os.fsencode("".join(line + "\n" for line in lines)))


@contextlib.contextmanager
def _slot() -> Iterator[None]:
    """Builds run side by side, and together they start at most MAX_JOBS compilers."""
    import fcntl

    place = os.environ.get("ENVSOLVE_PROGRESS")
    with contextlib.ExitStack() as stack:
        count = int(os.environ["MAX_JOBS"]) if place else 0
        slots: List[IO[bytes]] = [
            stack.enter_context(open(f"{place}.{n}", "ab")) for n in range(count)
        ]
        while slots:
            for slot in slots:
                with contextlib.suppress(BlockingIOError):
                    fcntl.flock(slot, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    slots = []
                    break
            else:
                time.sleep(0.1)
        yield


def _compile(compiler: str, call: Call) -> List[str]:
    """Returns the files that the compiler read."""
    with tempfile.TemporaryDirectory() as scratch, _slot():
        listing = os.path.join(scratch, "read.d")
        code = subprocess.call(
            [compiler, *call.words, "-o", call.named["-o"], "-MD", "-MF", listing]
        )
        if code:
            sys.exit(code if code > 0 else 128 - code)
        words = re.findall(r"(?:\\[ #]|[^\s\\])+", _text(listing).partition(":")[2])
    return [os.path.abspath(re.sub(r"\\(.)", r"\1", word).replace("$$", "$")) for word in words]


def _due(call: Call) -> List[str]:
    """This object, and those that torch's build.ninja lists and that are still to be made."""
    ninja = "build.ninja"
    listed = re.findall(r"(?m)^build (.+\.o): ", _text(ninja)) if os.path.isfile(ninja) else []
    others = (re.sub(r"\$(.)", r"\1", path) for path in listed)
    paths = (call.named["-o"], *(path for path in others if not os.path.exists(path)))
    return [os.path.abspath(path) for path in paths]


def main(settings: Dict[str, Any], compiler: str, arguments: List[str]) -> None:
    prefix = settings["prefix"]
    call = parse(arguments, prefix) if settings["lists_headers"] else None
    os.environ["ENVSOLVE_COMPILING"] = "1"  # nvcc's own calls of gcc come by here too
    if call is None:
        os.execvp(compiler, [compiler, *arguments])
    name, source = os.path.basename(call.source), _sum(Path(call.source).read_bytes())
    key = [settings["versions"], os.path.basename(compiler), call.flags, name, source]
    entry, started = folder() / _sum(json.dumps(key).encode()), time.time()
    _note("ENVSOLVE_PROGRESS", *(f"due {path}" for path in _due(call)))
    files = _restore(entry, call, prefix)
    how = "compiled" if files is None else "cached"
    if files is None:
        files = _compile(compiler, call)
        _store(entry, call, files, prefix, started)
    if "-MD" in call.named:
        listing = call.named.get("-MF") or os.path.splitext(call.named["-o"])[0] + ".d"
        target = call.named.get("-MT", call.named["-o"])
        words = [re.sub(r"([ #])", r"\\\1", w).replace("$", "$$") for w in (target, *files)]
        Path(listing).write_bytes(os.fsencode(f"{words[0]}: {' '.join(words[1:])}\n"))
    _note("ENVSOLVE_READ", *(file for file in files if not file.startswith((prefix, "/usr/"))))
    _note("ENVSOLVE_PROGRESS", f"{how} {name}")


if __name__ == "__main__":
    main(json.loads(sys.argv[1]), sys.argv[2], sys.argv[3:])
