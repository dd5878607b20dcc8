"""Running a compiler, unless the cache holds the object that it would make.

An object is found by the compilers, the flags and the source. It is used only if every folder on
the include path still shows the same headers. Another checkout or environment may use it, unless it
holds the path of this one: the compiler is told to leave those out, where no code asks for them.
"""

import contextlib
import functools
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import IO, Dict, Iterable, Iterator, List, NamedTuple, Optional, Set

from ..files import user_cache, write_atomic
from . import headers
from .settings import HEADERS, PROGRESS, Settings, append

_SOURCE = re.compile(r"[^-].*\.(c|cc|cpp|cxx|cu)")
_FOLDER = re.compile(r"(-I|-isystem|-iquote|-idirafter|--include-path|--system-include)=?(.*)")
_WITH_VALUE = {"-o": "-o", "-MF": "-MF", "--dependency-output": "-MF", "-MT": "-MT"}
_DEPENDENCIES = ("-MD", "-MMD", "-MP", "--generate-dependencies-with-compile")
# These read or write files that the cache would not know of.
_UNCACHED = re.compile(
    r"@.*|-(E|S|M|MM|MQ|optf|keep|ptx|cubin|fatbin|gsplit-dwarf|Wp,-M.*|fprofile.*|save-temps.*)"
    r"|-###|--?dryrun|-Xcompiler=-v"
    r"|--(options-file|keep|coverage|ptx|cubin|fatbin).*"
    r"|.*(-specs=|-fplugin|-fauto-profile|-fbranch-probabilities|list=|-fmodule|-fstack-usage).*"
    r"|-B.*|-i(prefix|withprefix|sysroot).*|-(Wp|Wa|Xcompiler|-compiler-options)\b.*[ ,=]-I.*"
)
_ASKS_FOR_PATH = re.compile(rb"__(BASE_)?FILE__|__builtin_FILE|source_location")
_UNREPEATABLE = re.compile(
    rb"__(DATE|TIME|TIMESTAMP)__|\.incbin|#\s*embed|(?<!define )__has_include\s*\(\s*\w"
)
_DEBUG = re.compile(r"(?<![^ =,])-g(?!encode|0)")
_DEVICE_DEBUG = re.compile(r"-G\b|-lineinfo|--generate-line-info|--device-debug")
_TESTED = re.compile(rb"""__has_include(?:_next)?\s*\(\s*[<"]([^>"\n]+)""")
_INCLUDED = re.compile(rb"""#\s*include\s*[<"]([^>"\n]+)""")
_OF_A_TOOL = re.compile(r"/include/c\+\+/|/lib(64)?/gcc/|-packages/|/targets/\w+-linux/")
_USUAL = ("/usr/local/include", "/usr/include")
_VERSION = 2  # of the key
_SEARCHED = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")
_Errors = Optional[IO[bytes]]  # where the compiler's stderr goes, if not to this one's


def folder() -> Path:
    return Path(os.environ.get("ENVSOLVE_CACHE") or user_cache(), "objects")


class Compilation(NamedTuple):
    source: str
    named: Dict[str, str]  # the values of -o, -MF and -MT
    folders: List[str]  # the source's, then the include path
    flags: List[str]  # with no place in them
    words: List[str]  # to run, less those that ask for a list of headers


class _Failed(Exception):
    """The compiler gave this exit code."""


def _placeless(text: str, places: Dict[str, str]) -> str:
    for place in sorted(places, key=len, reverse=True):
        text = re.sub(re.escape(place) + r"(?![^/\s,])", f"{{{places[place]}}}", text)
    return text


def parse(arguments: List[str], places: Dict[str, str]) -> Optional[Compilation]:
    """Return the call if it compiles one source to one object. `places` has a name for each."""
    sources, named, folders, flags = [], {}, [], []
    words: List[str] = []
    rest = iter(arguments)
    for word in rest:
        include = _FOLDER.fullmatch(word)
        if _UNCACHED.fullmatch(word) or (include and "," in word):
            return None
        if word == "-v" and words[-1:] not in (["-Xptxas"], ["--ptxas-options"]):
            return None  # CMake reads what the compiler then prints
        if word in _WITH_VALUE:
            named[_WITH_VALUE[word]] = next(rest, "")
        elif word in _DEPENDENCIES:
            named["-MD"] = word
        elif include:
            place = include[2] or next(rest, "")
            words += [word] if include[2] else [word, place]
            folders.append(place)
            flags += [include[1], _placeless(place, places)]
        elif _SOURCE.fullmatch(word) and words[-1:] not in (["-D"], ["-include"]):
            sources.append(word)
            words.append(word)
            flags.append(_placeless(word, places))
        else:
            words.append(word)
            flags.append(word if word.startswith("-D") else _placeless(word, places))
    if len(sources) != 1 or "-c" not in words or not os.path.isfile(sources[0]):
        return None
    for name in _SEARCHED:
        searched = os.environ[name].split(":") if os.environ.get(name) else []
        folders += searched
        flags += [name, *(_placeless(place, places) for place in searched)]
    flags += (os.environ.get(name, "") for name in ("GCC_EXEC_PREFIX", "COMPILER_PATH", HEADERS))
    for name in ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"):  # how many threads changes no object
        flags.append(re.sub(r"(?<!\S)(-t|--threads)[ =]\d+", "", os.environ.get(name, "")).strip())
    if "=native" in " ".join(flags):
        flags += re.findall(r"(?m)^(?:model name|flags|Features).*", _text("/proc/cpuinfo"))[:2]
    named.setdefault("-o", os.path.splitext(os.path.basename(sources[0]))[0] + ".o")
    folders = [os.path.abspath(place) for place in (os.path.dirname(sources[0]), *folders)]
    return Compilation(sources[0], named, folders, flags, words)


def _text(path: str) -> str:
    return os.fsdecode(Path(path).read_bytes())


def _sum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


class _Header(NamedTuple):
    digest: str
    tested: List[str]  # the names that it asks __has_include about


@functools.lru_cache(maxsize=None)
def _read(path: str) -> _Header:
    data = Path(path).read_bytes()
    return _Header(_sum(data), [os.fsdecode(name) for name in _TESTED.findall(data)])


def _is_own(file: str, prefix: str) -> bool:
    """Tell whether it belongs to none of environment, compiler, toolkit and system."""
    if file.startswith(prefix + "/"):
        return file.startswith(prefix + "/envsolve/src/")
    toolkit = os.environ.get("CUDA_PATH") or "/usr/local/cuda"
    installed = ("/usr/include/", "/usr/local/cuda", toolkit + "/", sys.base_prefix + "/include/")
    return not (file.startswith(installed) or _OF_A_TOOL.search(file))


def _own_texts(call: Compilation, prefix: str) -> Iterator[bytes]:
    """Yield the source and the own headers that it spells out, whatever `#if` they are under."""
    files = [os.path.abspath(call.source)]
    for file in files:
        text = Path(file).read_bytes()
        yield text
        for name in map(os.fsdecode, _INCLUDED.findall(text)):
            paths = (os.path.join(place, name) for place in (os.path.dirname(file), *call.folders))
            found = os.path.normpath(next(filter(os.path.isfile, paths), file))
            if found not in files and _is_own(found, prefix):
                files.append(found)


def _names(call: Compilation, files: List[str], prefix: str) -> List[str]:
    """Return each name by which one of these files could have been included."""
    names: Set[str] = set()
    nearby: Set[str] = set()
    for file in files:
        inside = [file[len(f) + 1 :] for f in call.folders if file.startswith(f + "/")]
        if file.startswith(prefix + "/"):
            names.update(inside or ["{prefix}" + file[len(prefix) :]])
        elif inside:
            names.update(inside)
            nearby.update(map(os.path.dirname, inside))
        elif file.startswith(("/usr/", "/opt/")):
            names.add(file)
        else:  # it was reached through ../
            names.add(os.path.relpath(file, call.folders[0]))
        names.add(os.path.basename(file))
        for name in _read(file).tested:
            beside = os.path.normpath(os.path.join(os.path.dirname(file), name))
            names.update((name, *(os.path.join(folder, name) for folder in _USUAL)))
            if _is_own(file, prefix):
                names.add(os.path.relpath(beside, call.folders[0]))
    names.update([f"{os.path.basename(file)}.gch" for file in files if _is_own(file, prefix)])
    # A quoted name is first looked for beside the header that asks for it.
    own = [os.path.basename(file) for file in files if not file.startswith((prefix, "/usr/"))]
    if len(nearby) * len(own) < 20_000:
        names.update(os.path.join(place, name) for place in nearby for name in own)
    return sorted(names)


def _shown(call: Compilation, names: List[str], prefix: str) -> Dict[str, str]:
    """Return the files that the call's folders hold by these names, by place in the search."""
    found = {n: n.replace("{prefix}", prefix) for n in names if n.startswith(("/", "{prefix}"))}
    found.update((n, os.path.join(call.folders[0], n)) for n in names if n.startswith("../"))
    for number, place in enumerate(call.folders):
        top = set(os.listdir(place)) if os.path.isdir(place) else ()
        here = (name for name in names if name.partition("/")[0] in top)
        found.update((f"{number} {name}", os.path.join(place, name)) for name in here)
    return {key: path for key, path in found.items() if os.path.isfile(path)}


def _state(shown: Dict[str, str]) -> str:
    sums = {key: _read(path).digest for key, path in shown.items()}
    return _sum(json.dumps(sums, sort_keys=True).encode())


def _restore(
    entry: Path, call: Compilation, prefix: str, places: Dict[str, str]
) -> Optional[List[str]]:
    """Write the object, if there is one that fits, and return the files that it depends on."""
    for listing in entry.glob("*.json"):
        with contextlib.suppress(OSError, ValueError):  # it may be pruned meanwhile
            names, held = json.loads(listing.read_bytes())
            if any(places.get(place) != name for place, name in held.items()):
                continue
            shown = _shown(call, names, prefix)
            kept = entry / f"{listing.stem}-{_state(shown)}.o"
            data = kept.read_bytes()
            if data[:32].decode() == _sum(data[32:]):
                Path(call.named["-o"]).write_bytes(data[32:])
                with contextlib.suppress(OSError):
                    os.utime(str(entry))
                _note_reads(call, names, shown, prefix)
                return sorted(set(shown.values()))
    return None


def _store(
    entry: Path,
    call: Compilation,
    files: List[str],
    prefix: str,
    held: Dict[str, str],
    started: float,
) -> None:
    """Keep the object. `held` has the places whose paths are, or may be, in it."""
    with contextlib.suppress(OSError):  # a cache that cannot be written costs only time
        names = _names(call, files, prefix)
        shown, listing = _shown(call, names, prefix), json.dumps([names, held]).encode()
        _note_reads(call, names, shown, prefix)
        state, data = _state(shown), Path(call.named["-o"]).read_bytes()
        # A file that another environment links to gets a new ctime, so only own files' count.
        times = (os.stat(p).st_ctime if _is_own(p, prefix) else os.stat(p).st_mtime for p in files)
        if max(times) <= started:
            write_atomic(entry / f"{_sum(listing)}-{state}.o", _sum(data).encode() + data)
            write_atomic(entry / f"{_sum(listing)}.json", listing)


def _note_reads(call: Compilation, names: List[str], shown: Dict[str, str], prefix: str) -> None:
    """Tell setup which own files the object depends on, and where a new one would count."""
    folders = [folder for folder in call.folders if _is_own(folder + "/", prefix)]
    relative = [name for name in names if not name.startswith(("/", "{prefix}"))]
    paths = {os.path.join(folder, name) for folder in folders for name in relative}
    paths.update(path for path in shown.values() if _is_own(path, prefix))
    _note_files(map(os.path.normpath, paths))


def _note_files(paths: Iterable[str]) -> None:
    append("ENVSOLVE_NOTES", *(json.dumps(["read", path, None]) for path in paths))


@contextlib.contextmanager
def _slot() -> Iterator[None]:
    """Wait until setup's builds, which run side by side, have under MAX_JOBS compilers going."""
    import fcntl

    place = os.environ.get(PROGRESS)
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


def _compile(
    compiler: str, call: Compilation, hidden: Dict[str, str], settings: Settings, errors: _Errors
) -> List[str]:
    """Compile, and return the files read. In the object, the `hidden` places go by their names."""
    maps = [f"-ffile-prefix-map={place}={hidden[place]}" for place in sorted(hidden, key=len)]
    if os.path.basename(compiler) == "nvcc":
        maps = [f"-Xcompiler={word}" for word in maps]
    with tempfile.TemporaryDirectory() as scratch, _slot():
        append(PROGRESS, f"began {os.path.basename(call.source)}")
        listing = os.path.join(scratch, "read.d")
        command = [compiler, *call.words, *maps, "-o", call.named["-o"], "-MD", "-MF", listing]
        memo = folder() / _sum(json.dumps([_VERSION, settings.versions, call.flags]).encode())
        code = headers.run(command, call.folders, settings, memo, errors)
        if code:
            raise _Failed(code)
        return _listed(listing)


def _listed(listing: str) -> List[str]:
    """Return the files that a compiler's rule for make names."""
    words = re.findall(r"(?:\\[ #]|[^\s\\])+", _text(listing).partition(":")[2])
    return [os.path.abspath(re.sub(r"\\(.)", r"\1", word).replace("$$", "$")) for word in words]


def _due(call: Compilation) -> List[str]:
    """Return this object, and those of torch's build.ninja that are still to be made."""
    ninja = "build.ninja"
    listed = re.findall(r"(?m)^build (.+\.o): ", _text(ninja)) if os.path.isfile(ninja) else []
    others = (re.sub(r"\$(.)", r"\1", path) for path in listed)
    paths = (call.named["-o"], *(path for path in others if not os.path.exists(path)))
    return [os.path.abspath(path) for path in paths]


def _compile_and_store(
    compiler: str,
    call: Compilation,
    entry: Path,
    settings: Settings,
    places: Dict[str, str],
    errors: _Errors,
) -> List[str]:
    prefix, started = settings.prefix, time.time()
    _read.cache_clear()  # a header may have been edited since the cache was searched
    flags = os.fsencode(" ".join(call.flags))
    can_hide = settings.maps_paths and all(re.fullmatch(r"[\w./+-]+", p) for p in places)
    asks = any(map(_ASKS_FOR_PATH.search, (flags, *_own_texts(call, prefix))))
    files = _compile(compiler, call, places if can_hide and not asks else {}, settings, errors)
    texts = [flags, *(Path(file).read_bytes() for file in files if _is_own(file, prefix))]
    if not asks and any(map(_ASKS_FOR_PATH.search, texts)):  # in a header that a macro names
        asks = True
        if can_hide:
            files = _compile(compiler, call, {}, settings, errors)
    data = Path(call.named["-o"]).read_bytes()
    # Device code is compressed, so a path in it cannot be seen.
    unhidden = asks or not can_hide or _DEVICE_DEBUG.search(" ".join(call.flags))
    unseen = call.source.endswith(".cu") and unhidden
    held = {p: name for p, name in places.items() if unseen or os.fsencode(p) in data}
    if any(map(_UNREPEATABLE.search, texts)):
        _note_files(file for file in files if _is_own(file, prefix))
    else:
        _store(entry, call, files, prefix, held, started)
    return files


def _run_uncached(compiler: str, arguments: List[str], errors: _Errors) -> int:
    """Run it as it is. Where no tracer sees what it reads, have gcc list its headers."""
    command = [compiler, *arguments]
    if "ENVSOLVE_NOTES" not in os.environ or "ENVSOLVE_TRACED" in os.environ:
        if not errors:
            os.execvp(compiler, command)
        return subprocess.call(command, stderr=errors)
    with tempfile.NamedTemporaryFile() as listing:
        env = {"DEPENDENCIES_OUTPUT": listing.name, **os.environ}
        code = subprocess.call(command, env=env, stderr=errors)
        inputs = (word for before, word in zip(["", *arguments], arguments) if before != "-o")
        named = map(os.path.abspath, (*_listed(listing.name), *inputs))
        _note_files(p for p in named if os.path.isfile(p) and not p.endswith((".o", ".ii", ".s")))
    return code


def _write_rule(call: Compilation, files: List[str]) -> None:
    """Write the rule for make that the build asked the compiler for."""
    listing = call.named.get("-MF") or os.path.splitext(call.named["-o"])[0] + ".d"
    target = call.named.get("-MT", call.named["-o"])
    words = [re.sub(r"([ #])", r"\\\1", w).replace("$", "$$") for w in (target, *files)]
    Path(listing).write_bytes(os.fsencode(f"{words[0]}: {' '.join(words[1:])}\n"))


def run(compiler: str, arguments: List[str], settings: Settings, errors: _Errors = None) -> int:
    """Make the call's result, and return the compiler's exit code."""
    prefix = settings.prefix
    places = {settings.repo: ".", prefix: "env"}
    lists_headers = compiler != settings.nvcc or settings.nvcc_lists_headers
    call = parse(arguments, places) if lists_headers else None
    if call is None:
        return _run_uncached(compiler, arguments, errors)
    program = [os.path.basename(compiler), os.path.getsize(shutil.which(compiler) or compiler)]
    key = [_VERSION, settings.versions, program, call.flags, _sum(Path(call.source).read_bytes())]
    if any(pattern.search(" ".join(call.flags)) for pattern in (_DEBUG, _DEVICE_DEBUG)):
        if os.getcwd().startswith(prefix + "/envsolve/build/"):
            places[os.getcwd()] = "build"
        key.append(_placeless(os.getcwd(), places))  # debug information names it
    entry = folder() / _sum(json.dumps(key).encode())
    append(PROGRESS, *(f"due {path}" for path in _due(call)))
    how, files = "cached", _restore(entry, call, prefix, places)
    if files is None:
        try:
            how, files = (
                "compiled",
                _compile_and_store(compiler, call, entry, settings, places, errors),
            )
        except _Failed as failed:
            return int(failed.args[0])
    if "-MD" in call.named:
        _write_rule(call, files)
    append(PROGRESS, f"{how} {os.path.basename(call.source)}")
    return 0
