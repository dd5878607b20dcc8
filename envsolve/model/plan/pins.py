"""The exact version of each package of a plan, as `resolve` solved it or `install` found it."""

from envsolve.model.values import Value


class File(Value, frozen=True):
    url: str
    sha256: str = ""


class Pin(Value, frozen=True, omit_defaults=True):
    line: str  # `name==version`, or `name @ URL`
    files: tuple[File, ...] = ()  # those that suit the plan; none where no index was asked
    unfit: str = ""  # why pip cannot install it as it is published


class Pins(Value, frozen=True, kw_only=True):
    digest: str  # the plan's. Those of an earlier plan are only preferred
    conda: tuple[str, ...] = ()  # `name=version=build`
    pip: tuple[Pin, ...] = ()
    later: tuple[str, ...] = ()  # sources that can be built only beside the installed packages

    @property
    def lines(self) -> tuple[str, ...]:
        return (*(pin.line for pin in self.pip), *self.later)
