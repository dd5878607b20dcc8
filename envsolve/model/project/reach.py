"""The paper's own scripts, what their imports reach, and what is left out for that reason."""

from typing import Literal

from envsolve.model.project.builds import Extension
from envsolve.model.project.needs import Evidence, Variables
from envsolve.model.values import Value

# always: whenever the code around it runs. sometimes: under a condition, or an import inside a
# function. guarded: the code is ready for its absence, by a `try` or a test of the version.
Certainty = Literal["always", "sometimes", "guarded"]


def is_within(dotted: str, module: str) -> bool:
    """Whether a dotted name is that module, or something in it."""
    return f"{dotted}.".startswith(f"{module}.")


class Use(Value, frozen=True):
    """A module from outside the repo, or a name in one, as code uses it: "numpy.float"."""

    name: str
    evidence: Evidence
    certainty: Certainty = "always"


class Start(Value, frozen=True, kw_only=True):
    """How an entry is started."""

    entry: str
    folder: str = "."  # where it is run
    module: str = ""  # its name, where it is run with `python -m` or only imported
    python_path: tuple[str, ...] = ()  # folders that its command puts on PYTHONPATH
    later: tuple[str, ...] = ()  # the files that only some of its runs import
    arguments: tuple[str, ...] = ()  # those that the docs give it
    env: Variables = ()  # the variables that the docs set for it
    side: bool = False  # only guessed to be an entry, beside a main one


class LeftOut(Value, frozen=True):
    """A package, build, submodule, script or step that the repo names and setup passes over."""

    name: str  # a normalised distribution name, or a path in the repo
    why: str
    required: bool = False  # whether the entries or the authors' procedure need it
    # optional: nothing needs it. manual: a step of the procedure that setup does not run.
    # unavailable: it cannot be had for this machine. The others name the user's flag.
    cause: Literal["optional", "manual", "skip", "sources", "unavailable", "no-build", "only"] = (
        "optional"
    )
    modules: tuple[str, ...] = ()  # the names that it would be imported by


class Reach(Value, frozen=True, kw_only=True):
    entries: tuple[str, ...] = ()
    files: tuple[str, ...] = ()  # the repo's Python files that the entries import
    uses: tuple[Use, ...] = ()
    starts: tuple[Start, ...] = ()  # one for each entry; for a library, one for each package
    providers: tuple[tuple[str, Use], ...] = ()  # each distribution, and its surest import
    programs: tuple[Use, ...] = ()  # the known ones that its files name at the start of a string
    python_2: tuple[tuple[str, Evidence], ...] = ()  # each entry that runs such code, and where
    left_out: tuple[LeftOut, ...] = ()
    flags: tuple[tuple[str, ...], ...] = ((), (), ())  # the --entry, --extra and --skip applied

    def callers(self, extension: Extension) -> list[str]:
        """Return the file beside each module's sources, where one helper compiles several."""
        several = extension.kind == "jit" and len(extension.modules) > 1
        beside = {source.rpartition(".")[0] + ".py" for source in extension.sources if several}
        return sorted(beside.intersection(self.files))

    def uses_module(self, module: str) -> bool:
        return any(is_within(use.name, module) for use in self.uses)

    @property
    def imported(self) -> tuple[str, ...]:
        """The distributions without which an entry cannot start."""
        return tuple(name for name, use in self.providers if use.certainty == "always")
