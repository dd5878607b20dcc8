"""What `diagnose` and `doctor` report."""

from envsolve.model.values import Value


class Finding(Value, frozen=True, kw_only=True, omit_defaults=True):
    cause: str
    line: int = 0  # of the log, from 1
    text: str = ""  # of that line
    summary: str
    fix: str  # lines to paste; prose is in comments
    signature: str = ""  # the id of the entry in knowledge/diagnosis/signatures.toml
    details: dict[str, str] = {}  # noqa: RUF012 - what its pattern captured; msgspec copies it
    # The part of the fix that is only packages to install, which `install` can do by itself.
    requirements: tuple[str, ...] = ()
    conda: tuple[str, ...] = ()
