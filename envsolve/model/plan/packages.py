"""The packages of a plan."""

import datetime

from envsolve.model.plan.builds import Install
from envsolve.model.project import Index
from envsolve.model.values import Value


class Source(Value, frozen=True, kw_only=True):
    """A dependency's code as `install` fetched and read it, and how to build that."""

    pinned: str  # a requirement that gives this very code
    url: str  # of an archive, or of a git repo
    sha256: str = ""  # of the archive
    commit: str = ""
    dated: bool = False  # the commit is that of the repo's date, and a later one could be taken
    installs: tuple[Install, ...] = ()
    patches: tuple[tuple[str, str], ...] = ()  # each one's file name, and its bytes as Latin-1


class Fix(Value, frozen=True, kw_only=True):
    """A change to an installed Python file: each match of `pattern` becomes `replacement`."""

    file: str  # inside site-packages
    pattern: str
    replacement: str
    why: str


class Companion(Value, frozen=True, kw_only=True):
    """A package that must match the plan's torch or CUDA.

    It is installed after the plain requirements, which hold its dependencies, without isolation.
    """

    name: str
    requirement: str  # as pip takes it: "torch-scatter==2.1.2", "apex @ git+https://..."
    compiled: bool  # built from source here, rather than a ready wheel
    find_links: str = ""  # the page that holds its wheel
    env: tuple[tuple[str, str], ...] = ()  # variables for its build
    module: str = ""  # what to import to see that it works
    options: tuple[str, ...] = ()  # setup.py arguments that turn its CUDA build on: "--cuda_ext"
    with_deps: bool = False  # its dependencies are unknown, so they are installed along with it
    editable: bool = False  # it is linked to the user's own folder
    wheel: bool = False  # there is nothing to build
    after: tuple[str, ...] = ()  # the companions that it requires
    as_of: datetime.date | None = None  # a git branch is taken as it was on this day
    # The ref in `requirement` is the knowledge's: the commit of `as_of` is tried before it.
    default_ref: bool = False
    fallback_ref: str = ""  # taken where the authors' own commit cannot be built
    install: Install | None = None  # how to build its source while that is unread
    source: Source | None = None
    fixes: tuple[Fix, ...] = ()


class Deviation(Value, frozen=True):
    name: str
    stated: str
    chosen: str
    why: str


class Limit(Value, frozen=True):
    """A known limit that holds for the resolved set, however its package got there."""

    constraint: str
    beside: tuple[str, ...] = ()  # only with one of these in the set: "datasets<2.14.6"


class Packages(Value, frozen=True, kw_only=True):
    """Everything that pip installs besides torch, torchvision and torchaudio."""

    requirements: tuple[str, ...] = ()  # PEP 508 lines
    constraints: tuple[str, ...] = ()  # limits that install nothing
    soft: tuple[str, ...] = ()  # those of `constraints` that give way to a requirement
    build_constraints: tuple[str, ...] = ()  # for source packages that are built in isolation
    companions: tuple[Companion, ...] = ()  # in the order of installing
    conda: tuple[str, ...] = ()  # match specs for conda-forge
    indexes: tuple[Index, ...] = ()
    as_of: datetime.date | None = None  # later uploads are left out
    undated: tuple[str, ...] = ()  # packages that `as_of` does not hold back
    earlier: tuple[tuple[str, datetime.date], ...] = ()  # those that only an older repo requires
    locked: tuple[str, ...] = ()  # the pins of the authors' lock, which hold wherever they can
    overrides: tuple[str, ...] = ()  # the authors' own, which hold whatever a package requires
    # The rest is knowledge about the set, not what the repo asks for, and is not in the digest.
    dates: tuple[tuple[str, datetime.date], ...] = ()  # packages that need a later date
    binary: tuple[str, ...] = ()  # compiled packages, taken only as wheels
    family: tuple[str, ...] = ()  # torchvision and torchaudio, should a dependency need them
    limits: tuple[Limit, ...] = ()
    optional: tuple[str, ...] = ()  # requirements that the scripts do not use: they fail no setup
    build_retries: tuple[tuple[str, ...], ...] = ()  # in turn, in place of `build_constraints`
    build_helpers: tuple[str, ...] = ()  # added to a build that is retried
