"""Sources that `install` found not to serve. A plan does without them, until `--fresh`."""

from collections.abc import Iterable

from envsolve.model.private import redacted
from envsolve.model.values import Value


class Outage(Value, frozen=True):
    source: str  # an origin, or the start of some addresses
    why: str
    part: str = ""  # the one thing of it that fails; empty for all
    on_pypi: bool = False  # it is a git repo, and its makers' release stands in for it

    @property
    def is_address(self) -> bool:
        return "://" in self.source

    @property
    def label(self) -> str:
        return f"no {self.part} from {self.source}" if self.part else f"nothing from {self.source}"

    @property
    def notice(self) -> str:
        instead = ", and its release on PyPI stands in" if self.on_pypi else ""
        return f"the plan takes {self.label}, as {self.why}{instead}; --fresh tries again"


def find(outages: Iterable[Outage], source: str, part: str = "") -> Outage | None:
    """Return the outage that rules out `part` from an origin or an address."""
    for outage in outages:
        if outage.part in ("", part) and f"{redacted(source)}/".startswith(f"{outage.source}/"):
            return outage
    return None


def at(url: str, why: str, part: str = "") -> Outage:
    return Outage(redacted(url).rstrip("/"), why, part)


def of_host(url: str, why: str) -> Outage:
    return at("/".join(url.split("/")[:3]), why)


def torch_part(version: str, cuda: str) -> str:
    return f"torch {version} for CUDA {cuda}"


def toolkit_part(version: str) -> str:
    return f"nvcc {version}"
