"""Sources that the authors moved without telling their setup.py."""

import posixpath
from collections.abc import Iterator

from envsolve.kb.schema.sources import Rules
from envsolve.model.project import Edit, Hazard
from envsolve.scanning.builds.python.model import BuildCall, Text, Trace, leaves
from envsolve.scanning.builds.sources import folder_of
from envsolve.scanning.builds.submodules import declared_submodules


def moved_sources(trace: Trace, call: BuildCall) -> dict[Text, str]:
    """Return the path now of each source, if all are gone and each has one namesake."""
    repo, script = trace.repo, call.place.source
    written = leaves(call.arguments.get("sources"))
    if not all(isinstance(path, Text) and trace.relative(path) not in repo for path in written):
        return {}
    if any(word in script.raw for word in ("shutil.copy", "symlink")):
        return {}  # it may put them there
    submodules = tuple(f"{submodule.path}/" for submodule, _, _ in declared_submodules(repo))
    below = set(repo.under(folder_of(script.path)))
    found = {}
    for path in written:
        namesakes = below.intersection(repo.ending(posixpath.basename(path)))
        named = trace.relative(path)
        generated = f"{posixpath.splitext(named)[0]}.pyx" in repo
        if len(namesakes) != 1 or generated or named.startswith(submodules):
            return {}
        found[path] = namesakes.pop()
    # One expression that gives several, as in a comprehension, cannot be rewritten for each.
    return found if len({path.place for path in found}) == len(found) else {}


def moved_hazards(trace: Trace, call: BuildCall, rules: Rules) -> Iterator[Hazard]:
    for written, path in moved_sources(trace, call).items():
        place, now = written.place, posixpath.relpath(path, trace.relative("."))
        edits = [Edit(*place.span, ascii(now))]
        yield place.source.hazard(rules["moved-source"], place.span[0], str(written), edits)
