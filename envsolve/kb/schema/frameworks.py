"""The shape of the tables on torch, JAX and TensorFlow as alternatives."""

from envsolve.kb.tables import Entry


class FrameworkSigns(Entry, frozen=True, kw_only=True):
    """The head of frameworks.toml explains."""

    name: str
    packages: tuple[str, ...]
    brought_by: tuple[str, ...] = ()
    assumed_by: tuple[str, ...] = ()
    family: tuple[str, ...] = ()
    modules: tuple[str, ...]
    data: tuple[str, ...] = ()
