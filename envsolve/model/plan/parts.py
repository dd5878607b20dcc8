"""What a plan builds and installs, part by part."""

from typing import Literal

from envsolve.model.values import Value

Route = Literal["wheel", "source", "git", "conda"]


class PlannedBuild(Value, frozen=True):
    path: str  # the folder; the file, for a JIT call or a script with another name than setup.py
    kind: str
    required: bool = True


class PlannedPackage(Value, frozen=True):
    name: str
    route: Route
    required: bool = True
