"""The errors that envsolve raises. The CLI words them; the library never prints."""


class EnvsolveError(Exception):
    """Something failed. `hint` is the next step for the user."""

    exit_code = 1

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.hint = hint


class InputError(EnvsolveError):
    """A flag, a file or a repo cannot be used as given."""

    exit_code = 2


class NoSolution(EnvsolveError):
    """No toolchain obeys every rule. Each of `ways_out` was solved before it was offered."""

    def __init__(self, conflict: tuple[str, ...], ways_out: tuple[str, ...]) -> None:
        super().__init__("no toolchain fits: " + "; ".join(conflict))
        self.conflict = conflict
        self.ways_out = ways_out

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.conflict, self.ways_out)


class Terminated(KeyboardInterrupt):
    """SIGTERM or SIGHUP. Everything is tidied as it is after Ctrl-C."""
