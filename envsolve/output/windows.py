"""setup.ps1, env.ps1, their .bat entries and the Dockerfile."""

import codecs
import re
from collections.abc import Iterator
from itertools import groupby, pairwise
from pathlib import PurePosixPath
from typing import NamedTuple

from msgspec.structs import replace

from envsolve.files import data_dir
from envsolve.kb import Knowledge
from envsolve.kb.schema.toolchain import CompilerRelease
from envsolve.output.linux import toolchain_line
from envsolve.output.render import MARK, environment, render
from envsolve.plan import Plan
from envsolve.versions import admits, named_versions, parse

_NO_LIMIT = "20.0"


class Span(NamedTuple):
    """The versions of cl from `first` up to, but not including, `stop`."""

    first: str
    stop: str


def quote(text: str) -> str:
    """A PowerShell string that expands nothing. PowerShell takes curly quotes for quotes too."""
    return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", text) + "'"


def files(plan: Plan, inside: PurePosixPath | None) -> dict[str, bytes]:
    """`inside` is where the files lie within the repo, if they do."""
    environment().filters["ps"] = quote
    knowledge = Knowledge()
    release = _release(knowledge, plan.toolchain.msvc) if plan.compiler else None
    values = {
        "release": release,
        "spans": accepted_msvc(plan, knowledge),
        # The toolset is not part of the environment, which therefore outlives a change of it.
        "toolchain": toolchain_line(replace(plan, compiler=None)),
        "python": "python.exe" if plan.recipe.manager == "conda" else "Scripts/python.exe",
        "mark": MARK,
    }
    found = {}
    # Without the byte order mark, Windows PowerShell reads a script in the system's code page.
    for name in ("setup.ps1", "env.ps1"):
        found[name] = codecs.BOM_UTF8 + render(name, plan, **values)
    for name in ("setup.bat", "env.bat"):
        found[name] = render(name, plan, **values).replace(b"\n", b"\r\n")
    for script in sorted((data_dir("templates") / "windows").glob("*.ps1")):
        found[f"steps/{script.name}"] = script.read_bytes()
    folder = inside or PurePosixPath(".envsolve")
    found["Dockerfile"] = render(
        "windows/Dockerfile", plan, release=release, outside=inside is None, inside=str(folder)
    )
    found["Dockerfile.dockerignore"] = f"{folder}/env\n".encode()
    return found


def accepted_msvc(plan: Plan, knowledge: Knowledge) -> list[Span]:
    """The toolsets that would do as well as the planned one.

    A plan may be made on another machine, or before an update of Visual Studio.
    """
    if plan.compiler is None:
        return []
    edges = sorted({*map(parse, _edges(plan, knowledge)), parse(_NO_LIMIT)})
    # Each stretch between two edges is judged by one build of cl inside it.
    stretches = [
        (_accepts(plan, knowledge, f"{low.major}.{low.minor}.{low.micro or 1}"), low, high)
        for low, high in pairwise(edges)
    ]
    runs = [list(run) for good, run in groupby(stretches, lambda stretch: stretch[0]) if good]
    return [Span(str(run[0][1]), str(run[-1][2])) for run in runs]


def _edges(plan: Plan, knowledge: Knowledge) -> Iterator[str]:
    """Every version of cl at which a verdict can change."""
    for release in knowledge.compilers:
        if release.name == "msvc":
            yield from (release.version, f"19.{parse(release.version).minor + 1}")
    if plan.toolkit:
        yield f"{(knowledge.cudas[plan.toolkit.version].msvc_max + 1) / 100:.2f}"
    for spec in (
        plan.request.compiler,
        *_unpatched(plan),
        *(b.when.msvc for b in knowledge.breaks),
    ):
        yield from (version for version in named_versions(spec) if version.startswith("19."))


def _accepts(plan: Plan, knowledge: Knowledge, version: str) -> bool:
    chosen, release = plan.toolchain, _release(knowledge, version)
    if plan.toolkit:
        cuda = knowledge.cudas[plan.toolkit.version]
        gate = cuda.msvc_min <= 1900 + parse(version).minor <= cuda.msvc_max
        if not gate or parse(cuda.version) < parse(release.cuda_min):
            return False
    names = ("platform", "python", "torch", "torch_cuda", "torch_origin", "cuda")
    facts = {name: getattr(chosen, name) for name in names} | {"msvc": version}
    return (
        release.cxx_max >= chosen.cxx_default
        and admits(plan.request.compiler, version)
        and not any(admits(spec, version) for spec in _unpatched(plan))
        and not any(
            b.when.holds(**facts, sm=str(sm)) for b in knowledge.breaks for sm in chosen.sms
        )
    )


def _release(knowledge: Knowledge, version: str) -> CompilerRelease:
    known = (c for c in knowledge.compilers if c.name == "msvc")
    older = [release for release in known if parse(release.version) <= parse(version)]
    return max(older, key=lambda release: parse(release.version))


def _unpatched(plan: Plan) -> list[str]:
    """Toolsets that need a source patch. Those that the plan was made for have what they need."""
    return [
        spec
        for rule in Knowledge().hazards.values()
        if not any(admits(spec, plan.toolchain.msvc) for spec in rule.msvc)
        for spec in rule.msvc
    ]
