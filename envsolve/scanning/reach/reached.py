"""The entries of a repo, and all that they reach between them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from msgspec.structs import replace

from envsolve.model import lazy
from envsolve.model.project import Evidence, LeftOut, Needs, Start
from envsolve.probe.uses import ALWAYS, GUARDED, SOMETIMES
from envsolve.scanning.dependencies.layout import folder_of, is_under
from envsolve.scanning.dialects import python_2_line
from envsolve.scanning.imports import top_of
from envsolve.scanning.reach import entries
from envsolve.scanning.reach.modules import Modules, join
from envsolve.scanning.reach.walk import ImportHit, Walk

MAX_ENTRIES = 16
_MAX_LATER = 200
_LOADS_LIBRARY = lazy.compile(
    r"load_library|CDLL|LoadLibrary|dlopen|load_dynamic|ExtensionFileLoader"
)


def surest(hits: Iterable[ImportHit]) -> ImportHit | None:
    return min(hits, key=lambda hit: hit.certainty, default=None)


class Reached:
    def __init__(self, modules: Modules, needs: Needs, entry: Sequence[str], skip: set[str]):
        """Find the entries and follow their imports, but not into the paths in `skip`."""
        self.modules, self._needs, self._skip = modules, needs, skip
        self.left_out: list[LeftOut] = []
        self.guessed = False  # neither the user nor the docs name an entry
        self._first = entries.leading(needs)
        installed = [package.path for package in needs.local_packages]
        self._roots = [*needs.python_path, *installed, *(join(path, "src") for path in installed)]
        if entry:
            chosen = entries.with_launched(modules, entries.chosen(modules, needs, entry))
            walks = list(map(self._walk, self._kept(chosen)))
        else:
            walks = self._main_walks()
        self.entries = tuple(walk.start.entry for walk in walks)
        self.libraries = [] if walks else entries.libraries(modules)
        self.walks = walks or [self._everything()]
        self.files: dict[str, int] = {}
        for walk in self.walks:
            for file, certainty in walk.files.items():
                self.files[file] = min(certainty, self.files.get(file, GUARDED))
        self.starts = (*self._starts(walks), *self.libraries)
        self.outside = list(dict.fromkeys(hit for walk in self.walks for hit in walk.outside))
        self.absent = list(dict.fromkeys(hit for walk in self.walks for hit in walk.absent))
        self.installable = [hit for walk in self.walks for hit in walk.installable]
        self.imported: dict[str, ImportHit] = {}  # the surest import of each third-party module
        for hit in sorted(self.outside, key=lambda hit: hit.certainty):
            if not modules.is_standard(top := top_of(hit.name)):
                self.imported.setdefault(top, hit)

    @cached_property
    def loaders(self) -> dict[str, int]:
        """The reached files that load a library by its path, each with the line."""
        found = ((file, _LOADS_LIBRARY.search(self.modules.tree.text(file))) for file in self.files)
        return {file: m.string.count("\n", 0, m.start()) + 1 for file, m in found if m}

    def python_2(self) -> Iterator[tuple[str, Evidence]]:
        """Yield each entry that cannot start on Python 3, with the first line that shows it."""
        tree = self.modules.tree
        for walk in self.walks if self.entries else ():
            for file, certainty in walk.files.items():
                read = certainty == ALWAYS and self.modules.code(file, file == walk.start.entry)
                if isinstance(read, list) and (line := python_2_line(tree.text(file))):
                    yield walk.start.entry, Evidence(file, line)
                    break

    def _starts(self, walks: list[Walk]) -> Iterator[Start]:
        """Yield how each entry starts. A file that only some runs import goes with the first."""
        later = {file for file, certainty in self.files.items() if certainty == SOMETIMES}
        later -= {file for file in later if any(is_under(file, path) for path in self._skip)}
        for walk in walks:
            own = [file for file in walk.files if file in later][:_MAX_LATER]
            later -= walk.files.keys()
            start = entries.as_documented(self.modules, self._needs, walk.start)
            yield replace(start, later=tuple(sorted(own)))

    def _walk(self, start: Start) -> Walk:
        walk = Walk(self.modules, start, self._roots, self._skip)
        parts = start.module.split(".")[:-1]
        root = f"/{start.entry}".rpartition("/".join(["", *parts, ""]))[0].lstrip("/")
        walk.follow([*self.modules.below(root or ".", parts).files, start.entry])
        if walk.is_partial:  # what it imports by name, the command's arguments may name
            names = {f"{word}.py" for word in entries.argument_words(self._needs, start.entry)}
            walk.follow(p for p in self.modules.tree.python_files if p.rpartition("/")[2] in names)
        return walk.follow(entries.plugins(self.modules, self._needs, start), SOMETIMES)

    def _kept(self, starts: list[Start]) -> list[Start]:
        skipped = [s for s in starts if any(is_under(s.entry, path) for path in self._skip)]
        self.left_out += (LeftOut(s.entry, "--skip names it", cause="skip") for s in skipped)
        return [start for start in starts if start not in skipped]

    def _candidates(self) -> tuple[list[Start], set[str]]:
        """Return the scripts that may be entries, and the paths of those that the docs run."""
        modules = self.modules
        starts = self._kept(entries.documented(modules, self._needs))
        # A page deep inside a library tells how to try one corner of it.
        inner = [folder_of(start.entry) for start in entries.libraries(modules)]
        pages = {c.path: c.evidence.file for c in reversed(self._needs.commands) if c.kind == "run"}
        starts = [s for s in starts if not any(is_under(pages.get(s.entry, ""), f) for f in inner)]
        if self._first:  # so does one that lies deep in any folder
            deep = {
                path
                for path, page in pages.items()
                if re.match(r"(?!docs?/).+/.+/readme", page, re.I)
            }
            starts = [s for s in starts if s.entry not in deep or entries.trains(s.entry)]
        self.guessed = not starts
        starts += self._kept(entries.with_launched(modules, starts)[len(starts) :])
        told = {start.entry for start in starts}
        others = (start for start in starts if not entries.prepares(start.entry))
        if all(entries.spawns(modules, s) and self._only_launches(self._walk(s)) for s in others):
            guesses = self._kept(entries.evident(modules))
            if not entries.libraries(modules):
                guesses += self._kept(self._notebooks(guesses))
            starts = list({start.entry: start for start in (*guesses, *starts)}.values())
        elif entries.is_readme_outdated(modules):
            known = {start.entry for start in starts}
            unnamed = (s for s in entries.evident(modules) if s.entry not in known)
            starts += self._kept([s for s in unnamed if entries.is_principal(s.entry)])
        if not (any(s.entry.endswith(".py") for s in starts) or entries.libraries(modules)):
            starts = [*self._kept(entries.other_scripts(modules)), *starts]
            starts = starts or self._kept(entries.notebooks(modules, named=False))
        starts += self._kept(entries.with_launched(modules, starts)[len(starts) :])
        return starts, told

    def _main_walks(self) -> list[Walk]:
        """Follow the main scripts, and the side scripts that need little more than those."""
        starts, told = self._candidates()
        starts.sort(key=lambda start: not entries.is_evident(start.entry))
        starts.sort(key=lambda start: not entries.is_principal(start.entry))
        first = self._first
        # A package's own command leads, as does any where no name says which script trains.
        named = any(entries.is_principal(s.entry) or "train" in s.entry for s in starts)
        lead = (
            first.path
            if first and (not named or (first.module and self._needs.local_packages))
            else ""
        )
        starts.sort(key=lambda start: start.entry != lead)
        starts = self._of_one_project(starts)
        for start in starts[MAX_ENTRIES:]:
            self._pass_over(start, f"only the first {MAX_ENTRIES} scripts are followed")
        walks = list(map(self._walk, starts[:MAX_ENTRIES]))
        central = [walk for walk in walks if not self._has_own_readme(walk.start)]
        if not any(entries.is_evident(walk.start.entry) for walk in central):
            central = walks
        able = [walk for walk in central if not self._only_launches(walk)] or central
        if self.guessed:  # one that needs an unknown package is no likely main script
            able = [walk for walk in able if not self._imports_unknown(walk)] or able
        main = [walk for walk in able if entries.is_principal(walk.start.entry)] or able[:1]
        main += [walk for walk in walks if walk.start.entry == lead and walk not in main]
        # A lone evaluate.py does not make side scripts of all that train.
        paths = [f"/{walk.start.entry}" for walk in main]
        if not (self.guessed or any(entries.trains(p) or p.endswith("/main.py") for p in paths)):
            main += [walk for walk in central if entries.trains(walk.start.entry)][:1]
        if not any(entries.is_principal(path) or entries.trains(path) for path in paths):
            main += [walk for walk in walks if walk.start.entry.endswith(".ipynb")]
        common = {
            top_of(hit.name) for walk in main for hit in walk.outside if hit.certainty == ALWAYS
        }
        walks = [w for w in walks if w in main or self._is_served(w, common, central=w in central)]
        self._mark_side_scripts(walks, told)
        if told and not any("train" in w.start.entry or "main" in w.start.entry for w in walks):
            untold = map(self._walk, self._kept(entries.untold_training(self.modules, self._needs)))
            walks += [w for w in untold if self._is_served(w, common, central=False)]
        return walks

    def _notebooks(self, scripts: list[Start]) -> list[Start]:
        """Return the notebooks that the README names; with no main script, the root's."""
        named = entries.notebooks(self.modules, named=True)
        if named or any(entries.is_principal(s.entry) or entries.trains(s.entry) for s in scripts):
            return named
        return [s for s in entries.notebooks(self.modules, named=False) if s.folder == "."]

    def _mark_side_scripts(self, walks: list[Walk], told: set[str]) -> None:
        """Mark the scripts that the docs do not run, but for the one that trains."""
        paths = [walk.start.entry for walk in walks]
        principal = list(filter(entries.is_principal, paths))
        main = [path for path in principal if entries.trains(path) or path.endswith("main.py")]
        main = main or list(filter(entries.trains, paths)) or principal
        main = main or [start.entry for start in entries.notebooks(self.modules, named=True)]
        for walk in walks:
            if walks[1:] and walk.start.entry not in (*told, *main):
                walk.start = replace(walk.start, side=True)

    def _only_launches(self, walk: Walk) -> bool:
        """Whether it starts other programs, and imports one package at most and no own file."""
        tops = {top_of(hit.name) for hit in walk.outside}
        bare = len(walk.files) == 1 and sum(not self.modules.is_standard(t) for t in tops) < 2
        return bare and entries.spawns(self.modules, walk.start)

    def _imports_unknown(self, walk: Walk) -> bool:
        """Whether it needs an unknown package, and its name does not vouch for it."""
        tops = {top_of(hit.name) for hit in walk.outside if hit.certainty == ALWAYS}
        is_known = tops.isdisjoint(self._needs.unknown_imports)
        return not (is_known or entries.is_principal(walk.start.entry))

    def _has_own_readme(self, start: Start) -> bool:
        """Whether only its own folder's README runs it, as in a `detection/`."""
        top, slash, _ = start.entry.partition("/")
        page = slash and self.modules.layout.find(top, "README.md")
        pages = {c.evidence.file for c in self._needs.commands if c.path == start.entry}
        return bool(page and pages) and all(is_under(other, top) for other in pages)

    def _of_one_project(self, starts: list[Start]) -> list[Start]:
        """Drop the scripts of subprojects other than the main script's."""

        def home(start: Start) -> str:
            homes = (path for path in self._needs.subprojects if is_under(start.entry, path))
            return min(homes, key=len, default="")

        main = [start for start in starts if entries.is_evident(start.entry)] or starts
        if self._first is None or home(
            Start(entry=self._first.path)
        ):  # the README leads nowhere else
            main = [start for start in main if "train" in start.entry.rpartition("/")[2]] or main
        homes = {"", home(main[0])} if main and all(map(home, main)) else {""}
        for start in starts:
            if home(start) not in homes:
                self._pass_over(start, f"{home(start)} has dependencies of its own")
        return [start for start in starts if home(start) in homes]

    def _is_served(self, walk: Walk, common: set[str], *, central: bool) -> bool:
        """Whether a side script needs no large or unknown package that the main ones do not."""
        needs = self._needs
        required = {"", "torch", *(r.name for r in needs.requirements if not r.optional)}
        told = {r.name for r in needs.requirements if r.found != "imported"}
        evident = central and entries.is_evident(walk.start.entry) and not self.guessed
        for top in dict.fromkeys(top_of(h.name) for h in walk.outside if h.certainty == ALWAYS):
            name = self.modules.provider(top)
            optional = name not in required and (name in told or not evident)
            large = optional and self.modules.is_heavy(top)
            if top not in common and (large or top in needs.unknown_imports):
                self._pass_over(walk.start, f"it needs {top}, which the main scripts do not")
                return False
        return True

    def _pass_over(self, start: Start, why: str) -> None:
        self.left_out.append(LeftOut(start.entry, f"{why}; --entry {start.entry} includes it"))

    def _everything(self) -> Walk:
        """Follow all of the repo's own modules, any of which may be wanted if there is no entry."""
        modules = self.modules
        roots = [folder_of(folder_of(start.entry)) for start in self.libraries]
        walk = Walk(modules, Start(entry=""), [*self._roots, *roots], self._skip)
        own = [path for path in modules.tree.python_files if not modules.layout.is_side(path)]
        own = [path for path in own if not path.endswith("setup.py")]
        first = [start.entry for start in self.libraries] or [p for p in own if "/" not in p]
        walk.follow(first).follow(own, SOMETIMES)
        walk.lacking.clear()
        return walk
