"""Installing the packages that are tied to torch: fetch all, then build."""

import ast
import contextlib
import functools
import re
import shutil
import tempfile
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from msgspec.structs import replace

from envsolve.index import downloads, git
from envsolve.model import diffs, events, git_urls, specs
from envsolve.model.errors import EnvsolveError
from envsolve.model.pinned import pip_pins
from envsolve.model.plan.builds import Install
from envsolve.model.plan.packages import Companion
from envsolve.model.plan.pins import Pins
from envsolve.model.private import redacted
from envsolve.model.programs import Output
from envsolve.model.requirements import FAMILY, name_of, spec_of, violates
from envsolve.model.values import digest
from envsolve.probe import products, staleness
from envsolve.probe.files import append_line, write_atomic
from envsolve.setup import building, built, compilers, ownership, published, traced
from envsolve.setup.context import Setup
from envsolve.setup.guard import Guard
from envsolve.setup.inputs import Inputs
from envsolve.setup.packages import Packages
from envsolve.setup.schedule import Job

_BACKEND = re.compile(r"""(?m)^requires\s*=\s*(\[(?:"[^"]*"|'[^']*'|#.*|[\s,])*\])""")


class Companions:
    """The plan's companions. Where there is a lock, it has the last word on which code that is."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        lines = setup.lock("companions.lock").splitlines()
        lines = [line for line in lines if line.strip() and not line.startswith("#")]
        planned = list(setup.recipe.packages.companions)
        for number, (companion, line) in enumerate(zip(planned, lines, strict=False)):
            same = companion.source and _code_of(companion.source.pinned) == _code_of(line)
            source = companion.source if same else None
            planned[number] = replace(companion, requirement=line, source=source)
        pins = (not lines and pip_pins(setup.plan)) or Pins()
        pinned = {name_of(line): line for line in (*pins.pip, *pins.later) if spec_of(line)}
        self.all = [CompanionInstall(setup, one, pinned.pop(one.name, "")) for one in planned]
        self._further = lines[len(planned) :]  # the sources that the lock lists after them
        self._further += (line for line in pins.later if name_of(line) in pinned)

    def fetch(self) -> None:
        """Install the wheels, and get each source ready. What fails is tried again by its job."""
        for one in self.all:
            try:
                if one.planned.wheel:
                    one.install(None)
                elif one.installs and not one.is_done():
                    one.fetch()
            except EnvsolveError as error:
                events.warn(f"{one.name}: {error}")
        with contextlib.suppress(EnvsolveError):  # it may import a companion: `finish` tries again
            self._install_further()

    def jobs(self) -> list[Job]:
        """For those that are still to be installed. They need no network once `fetch` has run."""
        waiting = {one.name: one for one in self.all if not one.is_current()}
        return [
            Job(name, [n for n in one.planned.after if n in waiting], one.try_install)
            for name, one in waiting.items()
        ]

    def finish(self) -> None:
        """Install what had to wait for a companion, and edit the files that are known to fail."""
        self._install_further()
        for one in self.all:
            one.fix()

    def _install_further(self) -> None:
        done = self._setup.state / "companions" / f".{digest(self._further)}"
        if self._further and not done.exists():
            have = self._setup.installed()
            lacking = [x for x in self._further if x != f"{name_of(x)}=={have.get(name_of(x))}"]
            Packages(self._setup).install_deferred(lacking)
            write_atomic(done, b"")


def _code_of(line: str) -> str:
    url = line.partition(" @ ")[2]
    return git_urls.split(url).ref if url.startswith("git+") else url or line.partition("==")[2]


class CompanionInstall:
    def __init__(self, setup: Setup, planned: Companion, pin: str = "") -> None:
        self._setup, self.planned, self.name, self._pin = setup, planned, planned.name, pin
        self._url, source = planned.requirement.partition(" @ ")[2], planned.source
        # What to build in its source. Nothing, where pip both fetches and installs it.
        self.installs: list[Install] = []
        if source:
            self.installs += source.installs
        elif planned.install and self._url:
            self.installs.append(planned.install)
        self._patch_folder = setup.folder / "companions" / self.name
        files = sorted(self._patch_folder.glob("*.patch")) if source else []
        self._patches = [file.read_bytes() for file in files]
        # Other code or other patches get another folder, so no edit made in one is ever lost.
        code = source.pinned if source else (planned.requirement, planned.as_of)
        key = digest(code, [diff.hex() for diff in self._patches])[:8]
        self.root = setup.state / "src" / f"{self.name}-{key}"
        how: list[object] = [planned.find_links, planned.env, planned.options]
        how += ["editable"] if planned.editable else []
        self._digest = digest(self.root.name, self.installs, how, setup.plan.env)
        self._record = setup.state / "companions" / self.name
        records = staleness.records_of(setup.state, setup.folder)
        self.inputs_file = records / f"{digest(self._digest)}.json"

    @functools.cached_property
    def _own_folder(self) -> Path | None:
        """The user's folder that pip installs it from, if there is one."""
        url = urlsplit(self._url)
        folder = Path(url2pathname(url.path))
        return folder if url.scheme == "file" and folder.is_dir() else None

    def _inputs(self) -> Inputs:
        root = (self._own_folder or self.root).resolve()
        return Inputs(self.inputs_file, self.name, root, "", self._setup.variables)

    def is_done(self) -> bool:
        return self._record.exists() and self._record.read_bytes() == self._digest.encode()

    def is_current(self) -> bool:
        """Whether it is installed, and the source that it was built from is still the same."""
        edited = self.inputs_file.exists() and self._inputs().why_stale(exact=False)
        moved = self.planned.wheel and self._pin and violates(self._pin, self._setup.installed())
        return self.is_done() and not (edited or moved)

    def libraries(self) -> dict[str, Path]:
        """The compiled libraries that building its source gave, by module name."""
        found: dict[str, Path] = {}
        for install in self.installs:
            found |= built.libraries(self._setup, install, self.root)
        return found

    def fetch(self) -> None:
        """Put its patched source at `root`, unless that is there."""
        planned, root = self.planned, self.root
        if root.exists():
            return
        line = planned.source.pinned if planned.source else planned.requirement
        events.note(f"fetching {redacted(line)}")
        root.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".fetch-", dir=root.parent) as scratch:
            from_git = planned.source.commit if planned.source else self._url.startswith("git+")
            draft = (self._check_out if from_git else self._unpack)(Path(scratch, "source"))
            for diff in self._patches:
                self._patch(draft, diff)
            if planned.install and not planned.source:
                self._install_backend(draft / planned.install.path / "pyproject.toml")
            draft.rename(root)
        ownership.claim_source(root)

    def _check_out(self, draft: Path) -> Path:
        source, day = self.planned.source, self.planned.as_of
        remote, ref, _ = git_urls.split(self._url)
        with git.Remote(remote) as clone:
            files = clone.checkout(source.commit if source else clone.commit(ref, day))
        for path, why in git.fill_submodules(files).items():
            events.warn(f"the submodule {path} of {self.name} is empty: {why}")
        return Path(shutil.copytree(files, draft, symlinks=True))

    def _unpack(self, draft: Path) -> Path:
        source = self.planned.source
        url, sha256 = (source.url, source.sha256) if source else (self._url.partition("#")[0], "")
        shutil.unpack_archive(downloads.download(url, sha256, self._setup.pip_settings), draft)
        return downloads.top_folder(draft)

    def _patch(self, root: Path, diff: bytes) -> None:
        name, hunks = diffs.parse(diff)
        path = (root / name).resolve()
        inside = root.resolve() in path.parents and path.is_file()
        result = diffs.patched(path.read_bytes(), hunks) if inside else None
        if result is None:
            raise EnvsolveError(f"a patch in {self._patch_folder} does not fit {name}.")
        write_atomic(path, result)
        events.note(f"patched {self.name}/{name}")

    def _install_backend(self, file: Path) -> None:
        """Install what an unread source says that its build needs. Python 3.10 reads no TOML."""
        text = file.read_text(encoding="utf-8", errors="replace") if file.is_file() else ""
        found = _BACKEND.search(text.partition("[build-system]")[2])
        lines = ast.literal_eval(found[1]) if found else []
        have = {*self._setup.installed(), *FAMILY}
        lacking = [line for line in lines if name_of(line) not in have]
        if lacking and not self._setup.recipe.offline:
            Packages(self._setup).add(lacking)

    def try_install(self, output: Output) -> bool:
        try:
            self.install(output)
        except EnvsolveError as error:
            events.detail(f"error: {error}")
            return False
        return True

    def install(self, output: Output) -> None:
        setup, planned = self._setup, self.planned
        if self.is_current():
            return
        before = set(setup.installed())
        if self.installs:
            self.fetch()
            worked = self._build(output)
        elif self._own_folder:
            self._install_backend(self._own_folder / "pyproject.toml")
            worked = self._pip_from_folder(self._own_folder, output)
        elif planned.wheel and planned.find_links:
            worked = self._published(output)
        else:
            worked = self._pip(output)
        if not worked:
            message = f"{redacted(planned.requirement)} could not be installed; see above."
            if not (planned.source or planned.wheel):
                message += " `envsolve install` reads its source first, and patches it."
            raise EnvsolveError(message)
        if planned.with_deps and not setup.recipe.offline:
            have = set(setup.installed())  # only the build could tell its name and dependencies
            names = have & {self.name} or have - before
            extras = "".join(re.findall(r"^[\w.-]+(\[.*?\])", planned.requirement))
            Packages(setup).add(sorted(name + extras for name in names))
        write_atomic(self._record, self._digest.encode())

    def _published(self, output: Output) -> bool:
        """A file whose hash is known is kept in the cache. Raises if it does not suit."""
        setup, source = self._setup, self.planned.source
        url = source.pinned.partition(" @ ")[2] if source else self._url
        url, _, sha256 = url.partition("#sha256=")
        file = [downloads.download(url, sha256, setup.pip_settings)] if sha256 else []
        if not self._pip(output, *file):
            return False
        if fault := published.fault(setup, self.planned):
            raise EnvsolveError(f"the published wheel of {self.name} will not do: {fault}.")
        return True

    def _pip(self, output: Output, *place: object, **variables: str) -> bool:
        """pip's cache is off: it would reuse a build for another torch."""
        planned, page = self.planned, self.planned.find_links
        options = ["--no-build-isolation", "--no-cache-dir", "--force-reinstall", "--no-deps"]
        if planned.compiled:
            options += ["--verbose", f"--no-binary={self.name}"]
        options += [f"--config-settings=--build-option={word}" for word in planned.options]
        if page and not place:
            options += ["--no-index", "--find-links", page]
        # The name before a URL may be a guess, so the package itself is left to say what it is.
        wanted = page if page.endswith(".whl") else self._url or self._pin or planned.requirement
        command = [self._setup.python, "-m", "pip", "install", *options, *(place or [wanted])]
        env = compilers.for_builds(self._setup) | dict(planned.env) | variables
        return self._setup.run(*command, env=env, output=output)

    def _build(self, output: Output) -> bool:
        setup, root, env = self._setup, self.root.resolve(), self.planned.env
        guard, inputs = Guard(root, built.builder(setup, self.installs, root)), self._inputs()
        inputs.forget()
        inputs.begin()
        with guard.held(unseen=not traced.is_available(setup)):
            worked = all(
                building.build(setup, install, root, inputs.notes, output, env)
                for install in self.installs
            )
            if worked:
                inputs.collect((), copies=False, folders=[root])
        ownership.claim(setup.prefix, guard.changed)
        if worked:
            inputs.end(guard.changed, ())
        return worked

    def _pip_from_folder(self, folder: Path, output: Output) -> bool:
        """Any of its files may go into the package. A build/ folder there would keep old ones."""
        inputs = self._inputs()
        read = [p for p in products.files(folder) if not products.may_be_product(p, folder)]
        if self.planned.editable:  # its Python files are used where they are
            read = [p for p in read if products.is_native(p) or p.name in specs.BUILD_FILES]
        inputs.forget()
        inputs.begin()
        with tempfile.TemporaryDirectory() as work:
            settings = Path(work, "setup.cfg")
            write_atomic(settings, f"[build]\nbuild_base = {work}\n".encode())
            place = self._to_install(folder, Path(work, "source"))
            if not self._pip(output, *place, DIST_EXTRA_CONFIG=str(settings)):
                return False
        for parent in () if self.planned.editable else {path.parent for path in read}:
            append_line(inputs.notes, "list", str(parent), None)
        inputs.collect(read, copies=True, folders=[folder])
        inputs.end(set(), ())
        return True

    def _to_install(self, folder: Path, copy: Path) -> list[object]:
        """Return pip's words for the user's folder. It is never patched, but a copy may be."""
        if self._patches and self.planned.editable:
            raise EnvsolveError(
                f"{self.name} builds only with patches, and -e would use its folder as it is. "
                f"Add it without -e, or run `envsolve install --with {folder}`, which patches it."
            )
        if self._patches:
            shutil.copytree(
                folder, copy, symlinks=True, ignore=shutil.ignore_patterns(".*", "build")
            )
            for diff in self._patches:
                self._patch(copy, diff)
            return [copy]
        return ["--editable", folder] if self.planned.editable else []

    def fix(self) -> None:
        """Edit those of its installed files that are known to fail."""
        prefix = self._setup.prefix
        folders = [*(site for site in self._setup.sites if prefix in site.parents), self.root]
        for fix in self.planned.fixes:
            for path in filter(Path.is_file, (folder / fix.file for folder in folders)):
                data = path.read_bytes()
                result = re.sub(fix.pattern.encode(), fix.replacement.encode(), data)
                if result != data:
                    write_atomic(path, result)  # a new file: the old one is a link to uv's cache
                    ownership.claim(prefix, [path])
                    if self.inputs_file.exists():
                        self._inputs().accept(path)
                    events.note(f"patched {fix.file}: {fix.why}")
