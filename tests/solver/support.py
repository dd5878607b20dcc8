"""Hand-made projects and machines, so that the solver is tested apart from the scanner."""

from functools import cache

from envsolve import solver
from envsolve.kb import Knowledge
from envsolve.model.plan import Gpu
from envsolve.model.project import (
    Builds,
    Evidence,
    Extension,
    Needs,
    Project,
    Requirement,
    Statement,
)
from envsolve.model.request import Request, source_set, version_spec
from envsolve.model.target import Target

HERE = Evidence("requirements.txt", 1)
CUDA_EXTENSION = Extension(kind="setup", file="setup.py", package=".")
facts = cache(lambda: Knowledge().checked())


def project(*, extension=CUDA_EXTENSION, date=None, needs=(), hazards=(), root="/repo", **stated):
    statements = tuple(
        Statement(name=name, spec=spec, strength="required", evidence=HERE)
        for name, spec in stated.items()
        if spec
    )
    requirements = tuple(Requirement(name=name, evidence=HERE) for name in needs)
    return Project(
        root=str(root),
        date=date,
        needs=Needs(statements=statements, requirements=requirements, uses_torch=True),
        builds=Builds(extensions=(extension,) if extension else (), hazards=hazards),
    )


def machine(*sms, **fields):
    return Target(gpus=tuple(Gpu(f"sm_{sm}", sm) for sm in sms), **fields)


def options(*, sources=None, **flags):
    specs = {n: version_spec(n, flags.pop(n, "")) for n in ("python", "torch", "cuda", "compiler")}
    return Request(sources=source_set(sources), **specs, **flags)


def solve(repo, target, **flags):
    return solver.solve(repo, target, options(**flags), facts())
