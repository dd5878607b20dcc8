"""Installing the packages that are tied to torch: fetch all, then build. Written by envsolve."""

import ast
import contextlib
import functools
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import IO, Any, Callable, Dict, List, NamedTuple, Optional, Sequence
from urllib.parse import urlsplit
from urllib.request import url2pathname

from . import building, ownership, private, products, sources, staleness, traced
from .context import OUT, PLAN, RECIPE, REPO, STATE, locked, site_folders
from .guard import Guard
from .inputs import Inputs
from .packages import PACKAGES, PIP, install_dated, install_deferred, installed
from .patches import parse, patched
from .pins import FAMILY, name_of
from .pip_config import pip_settings
from .tools import Failure, append_line, fingerprint, say, write_atomic

Companion = Dict[str, Any]
Output = Optional[IO[bytes]]


class Unit(NamedTuple):
    """One companion's build. It needs no network once `fetch_companions` has run."""

    name: str
    after: Sequence[str]
    run: Callable[[Output], bool]


def _locked_lines() -> List[str]:
    lock = locked("companions.lock")
    lines = private.read_lock(lock, REPO).splitlines() if lock else []
    return [line for line in lines if line.strip() and not line.startswith("#")]


def planned() -> List[Companion]:
    """The plan's companions. Where there is a lock, it has the last word on which code that is."""
    companions = [dict(c) for c in PACKAGES["companions"]]
    for companion, line in zip(companions, _locked_lines()):
        source = companion["source"]
        if source and _code_of(source["pinned"]) != _code_of(line):
            companion["source"] = None
        companion["requirement"] = line
    return companions


def _code_of(line: str) -> str:
    url = line.partition(" @ ")[2]
    return sources.split_git(url)[1] if url.startswith("git+") else url or line.partition("==")[2]


def _url(companion: Companion) -> str:
    return str(companion["requirement"].partition(" @ ")[2])


def _installs(companion: Companion) -> List[Dict[str, Any]]:
    """What to build in its source. Nothing, where pip both fetches and installs it."""
    if companion["source"]:
        return list(companion["source"]["installs"])
    return [companion["install"]] if companion["install"] and _url(companion) else []


def _patches(companion: Companion) -> List[bytes]:
    paths = sorted((OUT / "companions" / companion["name"]).glob("*.patch"))
    return [path.read_bytes() for path in paths if companion["source"]]


def _root(companion: Companion) -> Path:
    """Other code or other patches get another folder, so no edit made in one is ever lost."""
    source, patches = companion["source"], [diff.hex() for diff in _patches(companion)]
    code = source["pinned"] if source else (companion["requirement"], companion["as_of"])
    return STATE / "src" / f"{companion['name']}-{fingerprint(code, patches)[:8]}"


def _record(companion: Companion) -> Path:
    return STATE / "companions" / str(companion["name"])


def _state(companion: Companion) -> bytes:
    what = [companion[key] for key in ("find_links", "env", "options")]
    return fingerprint(_root(companion).name, _installs(companion), what, PLAN["env"]).encode()


def _is_done(companion: Companion) -> bool:
    return _record(companion).exists() and _record(companion).read_bytes() == _state(companion)


def inputs_file(companion: Companion) -> Path:
    return staleness.records_of(STATE, OUT) / f"{fingerprint(_state(companion).decode())}.json"


def _inputs(companion: Companion) -> Inputs:
    root = _own_folder(companion) or _root(companion)
    return Inputs(inputs_file(companion), companion["name"], root.resolve(), "")


def _is_current(companion: Companion) -> bool:
    """Whether it is installed, and the source that it was built from has not been edited since."""
    edited = inputs_file(companion).exists() and _inputs(companion).why_stale(exact=False)
    return _is_done(companion) and not edited


def _own_folder(companion: Companion) -> Optional[Path]:
    """The user's folder that pip installs it from, if there is one."""
    url = urlsplit(_url(companion))
    folder = Path(url2pathname(url.path))
    return folder if url.scheme == "file" and folder.is_dir() else None


def fetch_companions() -> None:
    """Install the wheels, and get each source ready. What fails is tried again by its unit."""
    for companion in planned():
        try:
            if companion["wheel"]:
                _install(companion, None)
            elif _installs(companion) and not _is_done(companion):
                _fetch(companion)
        except Failure as failure:
            say(f"warning: {companion['name']}: {failure}")
    with contextlib.suppress(Failure):  # its build may import a companion: `finish` tries again
        _install_further()


def _fetch(companion: Companion) -> None:
    root, source, url = _root(companion), companion["source"], _url(companion)
    if root.exists():
        return
    say(f"fetching {sources.public(source['pinned'] if source else companion['requirement'])}")
    root.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".fetch-", dir=str(root.parent)) as scratch:
        draft = Path(scratch, "source")
        if source["commit"] if source else url.startswith("git+"):
            remote, ref, _ = sources.split_git(url)
            with sources.Clone(remote) as clone:
                commit = source["commit"] if source else clone.commit(ref, companion["as_of"] or "")
                files = clone.checkout(commit)
            for path, why in sources.fill_submodules(files).items():
                say(f"warning: the submodule {path} of {companion['name']} is empty: {why}")
            shutil.copytree(str(files), str(draft), symlinks=True)
        else:
            known = source or {"url": url.partition("#")[0], "sha256": ""}
            archive = sources.download(known["url"], known["sha256"], pip_settings())
            shutil.unpack_archive(str(archive), str(draft))
            draft = sources.top_folder(draft)
        for diff in _patches(companion):
            _patch(draft, diff, companion["name"])
        if not source:
            _install_backend(draft / companion["install"]["path"] / "pyproject.toml")
        draft.rename(root)
    ownership.claim_source(root)


def _patch(root: Path, diff: bytes, package: str) -> None:
    name, hunks = parse(diff)
    path = (root / name).resolve()
    inside = root.resolve() in path.parents and path.is_file()
    result = patched(path.read_bytes(), hunks) if inside else None
    if result is None:
        raise Failure(f"a patch in {OUT / 'companions' / package} does not fit {name}.")
    write_atomic(path, result)
    say(f"patched {package}/{name}")


def _install_backend(pyproject: Path) -> None:
    """What an unread source says that its build needs. Old Pythons have no reader of TOML."""
    text = pyproject.read_text(encoding="utf-8", errors="replace") if pyproject.is_file() else ""
    table = text.partition("[build-system]")[2]
    found = re.search(r"""(?m)^requires\s*=\s*(\[(?:"[^"]*"|'[^']*'|#.*|[\s,])*\])""", table)
    lines = ast.literal_eval(found[1]) if found else []
    have = {*installed(), *FAMILY}
    lacking = [line for line in lines if name_of(line) not in have]
    if lacking and not RECIPE["offline"]:
        install_dated(lacking)


def _pip(companion: Companion, output: Output, **variables: str) -> bool:
    """pip's cache is off: it would reuse a build for another torch."""
    options = ["--no-build-isolation", "--no-cache-dir", "--force-reinstall", "--no-deps"]
    options += ["--verbose", f"--no-binary={companion['name']}"] * companion["compiled"]
    options += [f"--config-settings=--build-option={word}" for word in companion["options"]]
    page = companion["find_links"]
    options += ["--no-index", "--find-links", page] * bool(page)
    # The name before a URL may be a guess, so the package itself is left to say what it is.
    wanted = page if page.endswith(".whl") else _url(companion) or companion["requirement"]
    env = {**os.environ, **dict(companion["env"]), **variables}
    errors = output and subprocess.STDOUT
    command = [*PIP, *options, wanted]
    return not subprocess.call(command, env=env, cwd=str(STATE), stdout=output, stderr=errors)


def _build(companion: Companion, output: Output) -> bool:
    installs, root = _installs(companion), _root(companion).resolve()
    guard, env = Guard(root, building.builder(installs, root)), dict(companion["env"])
    inputs = _inputs(companion)
    inputs.forget()
    inputs.begin()
    with guard.held(unseen=not traced.is_available()):
        worked = all(building.build(i, root, inputs.notes, output, env) for i in installs)
        if worked:
            inputs.collect((), copies=False, folders=[root])
    ownership.claim(STATE.parent, guard.changed)
    if worked:
        inputs.end(guard.changed, ())
    return worked


def _pip_from_folder(companion: Companion, folder: Path, output: Output) -> bool:
    """Any of its files may go into the package. A build/ folder there would keep old ones."""
    inputs, files = _inputs(companion), products.files(folder)
    read = [path for path in files if not products.may_be_product(path, folder)]
    inputs.forget()
    inputs.begin()
    with tempfile.TemporaryDirectory() as work:
        settings = Path(work, "setup.cfg")
        write_atomic(settings, f"[build]\nbuild_base = {work}\n".encode())
        if not _pip(companion, output, DIST_EXTRA_CONFIG=str(settings)):
            return False
    for place in {path.parent for path in read}:
        append_line(inputs.notes, "list", str(place), None)
    inputs.collect(read, copies=True, folders=[folder])
    inputs.end(set(), ())
    return True


def _install(companion: Companion, output: Output) -> None:
    if _is_current(companion):
        return
    STATE.mkdir(exist_ok=True)
    before, installs, folder = set(installed()), _installs(companion), _own_folder(companion)
    if installs:
        _fetch(companion)
        worked = _build(companion, output)
    elif folder:
        worked = _pip_from_folder(companion, folder, output)
    else:
        worked = _pip(companion, output)
    failed = _record(companion).with_name(companion["name"] + ".failed")
    if failed.exists():
        failed.unlink()
    if not worked:
        write_atomic(failed, b"")
        unread = " `envsolve install` reads its source first, and patches it."
        hint = "" if companion["source"] or companion["wheel"] else unread
        line = sources.public(companion["requirement"])
        raise Failure(f"{line} could not be installed; see above.{hint}")
    if companion["with_deps"] and not RECIPE["offline"]:
        have = set(installed())  # only the build could tell its name and its dependencies
        names = have & {companion["name"]} or have - before
        extras = "".join(re.findall(r"^[\w.-]+(\[.*?\])", companion["requirement"]))
        install_dated(sorted(name + extras for name in names))
    write_atomic(_record(companion), _state(companion))


def _run(companion: Companion, output: Output = None) -> bool:
    try:
        _install(companion, output)
    except Failure as failure:
        say(f"error: {failure}")
        return False
    return True


def units() -> List[Unit]:
    """Those that are still to be installed, each after those that it requires."""
    waiting = [companion for companion in planned() if not _is_current(companion)]
    names = [companion["name"] for companion in waiting]
    return [
        Unit(c["name"], [n for n in c["after"] if n in names], functools.partial(_run, c))
        for c in waiting
    ]


def _install_further() -> None:
    """The sources that a lock lists after the companions."""
    further = _locked_lines()[len(PACKAGES["companions"]) :]
    done = STATE / "companions" / f".{fingerprint(further)}"
    if further and not done.exists():
        install_deferred(further)
        write_atomic(done, b"")


def finish() -> None:
    """Install what had to wait for a companion, and edit the files that are known to fail."""
    _install_further()
    for companion in planned():
        for fix in companion["fixes"]:
            paths = [folder / fix["file"] for folder in (*_own_sites(), _root(companion))]
            for path in filter(Path.is_file, paths):
                data = path.read_bytes()
                result = re.sub(fix["pattern"].encode(), fix["replacement"].encode(), data)
                if result != data:
                    write_atomic(path, result)  # a new file: the old one is a link to uv's cache
                    ownership.claim(STATE.parent, [path])
                    if inputs_file(companion).exists():
                        _inputs(companion).accept(path)
                    say(f"patched {fix['file']}: {fix['why']}")


def _own_sites() -> List[Path]:
    return [site for site in site_folders() if STATE.parent in site.parents]


def missing() -> List[str]:
    return [companion["name"] for companion in planned() if not _is_done(companion)]


def libraries(companion: Companion) -> Dict[str, Path]:
    """The compiled libraries that building its source gave, by module name."""
    found: Dict[str, Path] = {}
    for install in _installs(companion):
        found.update(building.libraries(install, _root(companion)))
    return found
