"""What a plan builds in the repo."""

from envsolve.values import Value


class Install(Value, frozen=True, kw_only=True):
    """A folder of the repo that pip builds and installs."""

    path: str
    editable: bool = False
    cuda: bool = True  # whether the result must hold GPU code
    includes: tuple[str, ...] = ()  # folders of the repo to put on the include path
    options: tuple[str, ...] = ()
