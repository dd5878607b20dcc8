"""Compiling JIT extensions ahead of their first import."""

import json
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from envsolve.model.programs import Output
from envsolve.model.project.builds import JitFile
from envsolve.model.project.reach import Start
from envsolve.probe.files import fingerprint, write_atomic
from envsolve.setup import built, probing, traced
from envsolve.setup.context import Setup

_LOAD = (
    "import json, sys, torch.utils.cpp_extension as e; "
    "getattr(e, sys.argv[1])(**json.load(open(sys.argv[2])))"
)


class JitBuild:
    """One JIT build. `keywords` has its arguments, and torch's function under `function`."""

    def __init__(self, setup: Setup, keywords: dict[str, Any]) -> None:
        self._setup, self.keywords = setup, keywords
        self.name: str = keywords["name"]
        self.sources: list[str] = keywords.get("sources", [])
        self.has_cuda = bool(keywords.get("cuda_sources")) or any(
            source.endswith(".cu") for source in self.sources
        )

    @property
    def folder(self) -> Path:
        default = Path(self._setup.variables["TORCH_EXTENSIONS_DIR"], self.name)
        return Path(self._setup.repo, self.keywords.get("build_directory") or default)

    def build(self, notes: Path, output: Output, env: Mapping[str, str] | None = None) -> bool:
        setup, keywords = self._setup, dict(self.keywords, verbose=True)
        self.folder.mkdir(parents=True, exist_ok=True)
        # An interrupted build leaves it, and torch would wait for ever.
        (self.folder / "lock").unlink(missing_ok=True)
        function = keywords.pop("function")
        arguments = setup.state / "jit-calls" / fingerprint(self.keywords)
        write_atomic(arguments, json.dumps(keywords).encode())
        if not setup.windows and not keywords.get("build_directory"):
            for old in self.folder.glob("*.o"):  # ninja goes by dates. The cache has the objects
                old.unlink()
        words = [*setup.isolated_python, "-c", _LOAD, function, arguments]
        command = traced.command(setup, words, setup.repo, self.name, notes)
        env = {**(env or {}), **traced.variables(setup, setup.repo, notes)}
        return setup.run(*command, cwd=setup.repo, env=env, output=output)

    def libraries(self) -> list[Path]:
        files = (file for file in self.folder.glob("*") if file.suffix in (".so", ".pyd"))
        return _as_built(self._setup, files)


class JitScript:
    """A file that works out its JIT calls as it runs, so that setup has to run it."""

    def __init__(self, setup: Setup, planned: JitFile) -> None:
        self._setup, self.file, self._made = setup, planned.file, time.time()
        starts = setup.recipe.starts or (Start(entry="_"),)
        start = next((start for start in starts if planned.file in start.later), starts[0])
        self.job = msgspec.to_builtins(planned) | {"start": probing.described(setup, start)}
        self._record = setup.state / "jit-calls" / fingerprint(self.file)  # lists its libraries

    def build(self, notes: Path, output: Output) -> bool:
        setup, repeats = self._setup, self._record.with_suffix(".calls")
        for file in (self._record, repeats):
            write_atomic(file, b"[]")
        for lock in Path(setup.variables["TORCH_EXTENSIONS_DIR"]).glob("*/lock"):
            if lock.stat().st_mtime < self._made:  # left by an interrupted build
                lock.unlink()
        words = [setup.repo, json.dumps(self.job), self._record, repeats]
        noting = {"ENVSOLVE_NOTES": str(notes)}
        if not probing.run_confined(setup, "jit_file", words, output, [repeats.parent], noting):
            return False
        # The file ran confined. A build in a folder of its own choice is made there from the cache.
        files = json.loads(self._record.read_text())
        for number, keywords, variables in json.loads(repeats.read_text()):
            call = JitBuild(setup, keywords)
            if call.build(notes, output, variables):
                files[number] = str(call.folder / Path(files[number]).name)
        write_atomic(self._record, json.dumps(files).encode())
        return True

    def libraries(self) -> list[Path]:
        names = json.loads(self._record.read_text()) if self._record.exists() else []
        return _as_built(self._setup, filter(Path.exists, map(Path, names)))

    def is_put_off(self) -> bool:
        return not self.libraries()


def calls(setup: Setup) -> list[JitBuild]:
    repo, found = json.dumps(setup.repo.as_posix())[1:-1], []
    for call in setup.recipe.jit:
        text = (setup.windows and call.windows_arguments) or call.arguments
        keywords = json.loads(text.replace("{repo}", repo))
        found.append(JitBuild(setup, dict(keywords, function=call.function)))
    return found


def scripts(setup: Setup) -> list[JitScript]:
    return [JitScript(setup, planned) for planned in setup.recipe.jit_files]


def _as_built(setup: Setup, files: Iterable[Path]) -> list[Path]:
    """Return where the new libraries are. The authors' own may be back in a repo's folder."""
    rebuilt = built.rebuilt(setup)
    return [Path(rebuilt[str(file)][1]) if str(file) in rebuilt else file for file in files]
