"""The exact version of each package of a plan, as `resolve` solved it or `install` found it."""

from envsolve.model.values import Value


class Pins(Value, frozen=True, kw_only=True):
    """Those of an earlier plan are only preferred."""

    digest: str = ""  # of the plan that `pip` and `later` are for
    pip: tuple[str, ...] = ()  # `name==version`, or `name @ URL`
    unfit: tuple[str, ...] = ()  # the names among them that pip cannot install as published
    later: tuple[str, ...] = ()  # what only setup can build
    conda_for: tuple[str, ...] = ()  # the match specs that `conda` is for
    conda: tuple[str, ...] = ()  # `name=version=build`
    mirrored: bool = False  # pylock.toml names a mirror, so git is to leave it out
