"""The packages of a plan that are tied to its torch."""

from envsolve.values import Value


class Companion(Value, frozen=True, kw_only=True):
    """A package tied to torch or CUDA. It is installed after the plain requirements, without its
    dependencies (those are among the plain ones) and without build isolation."""

    name: str
    requirement: str  # as pip takes it: "torch-scatter==2.1.2", "apex @ git+https://..."
    compiled: bool  # built from source here, rather than a ready wheel
    find_links: str = ""  # the page that holds its wheel
    env: tuple[tuple[str, str], ...] = ()  # variables for its build
    module: str = ""  # what to import to see that it works
    options: tuple[str, ...] = ()  # setup.py arguments that turn its CUDA build on: "--cuda_ext"
    with_deps: bool = False  # its dependencies are unknown, so they are installed along with it
