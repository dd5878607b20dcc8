"""For a missing module: the distribution that provides it, where there is evidence for one."""

import contextlib
import shlex
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath

from envsolve.index.archives import UNREADABLE
from envsolve.index.releases import last_by
from envsolve.kb import Knowledge
from envsolve.kb.schema.naming import KnownDistribution
from envsolve.model.failures import Failure
from envsolve.model.request import Repair
from envsolve.model.requirements import name_of, spec_of
from envsolve.repair.findings import Finding
from envsolve.repair.repairers import linked
from envsolve.repair.repairers.case import Case, user_of
from envsolve.repair.repairers.code import Code, Need
from envsolve.scanning.dependencies.layout import Layout, folder_of
from envsolve.scanning.dependencies.names import letters
from envsolve.scanning.ignored import Ignored

_MOST_CANDIDATES = 25
_SOURCES = (".py", ".pyx", ".cpp", ".cu")


def add_provider(failure: Failure, case: Case) -> Iterator[Repair]:
    """Yield one that the importer's metadata, the table of import names or the repo names."""
    if failure.kind != "missing-module":
        return
    module, importer = failure.module, case.distributions.get(failure.importer)
    start = f"{user_of(failure)} imports {module}"
    if importer and (line := _holding(module, importer.requires, case)):
        yield Repair(line, f"{start}, and lists {line} in its metadata")
    if not (importer or failure.owner) and may_be_own(module, case):
        return
    if known := case.known(module):
        if case.is_absent(known.name) and (failure.fatal or not known.heavy):
            yield Repair(_line(known), f"{start}, which {known.name} provides", bool(known.conda))
    elif line := _holding(module, case.mentioned, case):
        yield Repair(line, f"{start}, which {line} holds, and the repo names that package")


def may_be_own(module: str, case: Case) -> str:
    """Return why a module may be the repo's own: left out, not fetched, built or on the path."""
    top, tree = module.partition(".")[0], case.tree
    if line := Ignored(tree).line_for(top):
        return f"{line} leaves it out"
    layout = Layout(tree)
    places = [*layout.submodules, *(clone.path for clone in case.plan.recipe.clones)]
    if case.known(module):  # `utils/wandb.py` does not hide the published package
        packages = {folder for folder in layout.folders if f"{folder}/__init__.py" in tree}
        places += [folder for folder in packages if folder_of(folder) not in packages]
    else:
        places += [tree.root.name, *layout.folders]
        places += [path for path in tree.files if path.endswith(_SOURCES)]
    alike = [path for path in places if letters(PurePosixPath(path).stem) == letters(top)]
    return f"the repo has {min(alike)}" if alike else ""


def suggest(failure: Failure, case: Case) -> Iterator[Finding]:
    """Yield what a name alone points to. Anyone may register a name, so the user decides."""
    module, top = failure.module, failure.module.partition(".")[0]
    if failure.kind != "missing-module" or failure.owner or any(add_provider(failure, case)):
        return
    is_generic = any(top.lower() in entry.names for entry in Knowledge().local_modules)
    if is_generic or case.names.is_standard(top):
        return
    own = "" if failure.importer else may_be_own(module, case)
    alike = [line for line in case.declared if _is_alike(name_of(line), module)]
    if known := case.known(module):
        line, why = _line(known) if own else "", "A published package has its name"
    elif line := _holding(module, [*alike, top], case):
        why = "A package on the index has its name"
    else:
        line, why = linked.holder(case.plan, module)
    doubt = f"it may be the authors' own, as {own}" if own else "that may be a stranger's code"
    if line:
        yield suggestion(f"{user_of(failure)} imports {module}. {why}, but {doubt}", line)


def suggestion(why: str, requirement: str) -> Finding:
    fix = f"envsolve add {shlex.quote(requirement)}"
    return Finding(cause="missing-module", summary=f"{why}. It was not installed.", fix=fix)


def _holding(module: str, lines: Iterable[str], case: Case) -> str:
    """Return the first requirement, whatever its marker, whose files hold the module."""
    specs: dict[str, str] = {}
    for line in case.installed.applying(x.partition(";")[0] for x in lines if "@" not in x):
        specs.setdefault(name_of(line), spec_of(line))
    names = sorted(specs, key=lambda name: (not _is_alike(name, module), len(name), name))
    for name in list(filter(case.is_absent, names))[:_MOST_CANDIDATES]:
        with contextlib.suppress(*UNREADABLE):
            if allowed := case.allowed(name, specs[name]):
                release = last_by(allowed, case.plan.recipe.packages.as_of) or allowed[-1]
                if Code(case.releases.files(release)).has(Need(module)):
                    return name + specs[name]
    return ""


def _line(known: KnownDistribution) -> str:
    return f"{known.name} @ {known.url}" if known.url else known.conda or known.name


def _is_alike(name: str, module: str) -> bool:
    return letters(module.partition(".")[0]) in letters(name)
