"""Wording a log's causes, each with a fix that the solver has checked for the log's versions."""

from collections.abc import Iterable, Mapping
from typing import Literal

from envsolve.kb import Knowledge
from envsolve.kb.schema.diagnosis import Part, Signature
from envsolve.model.plan import Gpu
from envsolve.model.project import Evidence, Needs, Project, Requirement
from envsolve.model.requirements import FAMILY
from envsolve.model.target import InstalledCompiler, InstalledToolkit, Target
from envsolve.model.values import Platform
from envsolve.model.versions import parse
from envsolve.probe.gpu_code import arch_name
from envsolve.repair.diagnosis import constraints, rebuilding
from envsolve.repair.diagnosis.commands import Commands, comment, for_platform, one_of
from envsolve.repair.diagnosis.reading import LogFacts
from envsolve.repair.diagnosis.signatures import load_signatures
from envsolve.repair.diagnosis.situation import Move, Parts, Situation
from envsolve.repair.diagnosis.stream import Hit
from envsolve.repair.findings import Finding

_MOST_MOVES = 2
_DRIVERS_ARCH = "$(nvidia-smi --id=0 --query-gpu=compute_cap --format=csv,noheader)"


def finding(
    signature: Signature,
    hit: Hit,
    facts: LogFacts,
    project: Project | None,
    gpus: tuple[Gpu, ...],
    kb: Knowledge,
) -> Finding:
    known = constraints.values({**hit.groups, **facts.versions}, kb)
    situation = _situation(known, signature.broken, project or _implied(signature, hit), gpus, kb)
    known |= _for_advice(signature, known, situation)
    platform, commands = situation.problem.target.platform, Commands(situation)
    known |= rebuilding.fields(hit, known, facts.installs, commands, kb)
    known["repo"] = commands.quote(project.root if project else ".")
    requirements = _filled(signature.requires, known)
    conda = _filled(signature.conda, known)

    def advice(template: str) -> list[str]:
        return for_platform("\n".join(constraints.lines(template, known)), platform).splitlines()

    install = [commands.pip(requirements)] if requirements else []
    if conda:
        install.append(commands.conda_line("install", ["conda-forge"], conda))
    ways = [install + advice(signature.advice)]
    moves = _moves(signature, known, situation)
    solved = [commands.move(move, archs=signature.sets_archs) for move in moves]
    nearest = situation.nearest() if signature.patched or (project and any(solved)) else None
    own = commands.resolve(nearest, patched=signature.patched) if nearest else []
    ways += [own, *solved] if signature.patched else [*solved, own]
    if not any(solved):
        ways.append(advice(signature.fallback))
    fix = one_of(ways) or comment("`envsolve resolve` chooses a toolchain for the repo.")
    return Finding(
        cause=signature.cause,
        line=hit.line,
        text=hit.text,
        summary=" ".join(constraints.lines(signature.summary, known)),
        fix=fix,
        signature=signature.id,
        details=hit.groups,
        requirements=requirements,
        conda=conda,
    )


def _implied(signature: Signature, hit: Hit) -> Project | None:
    """Return a stand-in for a repo that was not named, where the fault is no build's."""
    if signature.compiles:
        return None
    named = [name for name in FAMILY[1:] if name in hit.before + hit.text]
    family = tuple(Requirement(name=name, evidence=Evidence("", 0)) for name in named)
    return Project(root=".", needs=Needs(requirements=family))


def _filled(templates: Iterable[str], known: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(filter(None, (constraints.filled(template, known) for template in templates)))


def _for_advice(
    signature: Signature, known: Mapping[str, str], situation: Situation
) -> dict[str, str]:
    found = {"arch_list": _DRIVERS_ARCH, "arch_list_or_example": "8.6"}
    if situation.knows_gpu and "{arch_list" in signature.advice:
        p, nearest = situation.problem, situation.nearest() if situation.have else None
        archs = p.toolchain(nearest.candidate).arch_list if nearest else ()
        found = dict.fromkeys(found, ";".join(archs or map(arch_name, p.sms)))
    found["matching_toolkit"] = load_signatures()["matching-toolkit"].advice
    return found


def _moves(signature: Signature, known: Mapping[str, str], situation: Situation) -> list[Move]:
    """Return the first few moves that differ in what they change."""
    moves: dict[tuple[Part, ...], Move] = {}
    for constraint in constraints.of(signature, known):
        if len(moves) < _MOST_MOVES and (move := situation.nearest(constraint)):
            moves.setdefault(move.changed, move)
    return list(moves.values())


def _situation(
    known: Mapping[str, str],
    broken: Part | None,
    project: Project | None,
    gpus: tuple[Gpu, ...],
    kb: Knowledge,
) -> Situation:
    platform: Platform = "win-64" if "platform" in known else "linux-64"
    name: Literal["gcc", "msvc"] = "msvc" if platform == "win-64" else "gcc"
    cuda = known.get("cuda") or _gated_cuda(known, kb)
    guess = cuda or known.get("first_cuda" if "sm" in known else "last_cuda")
    cuda = "" if broken == "cuda" else cuda
    compiler = "" if broken == "compiler" else known.get(name, "")
    if not gpus and int(known.get("sm", 0)) in kb.architectures:
        gpus = (Gpu(f"sm_{known['sm']}", int(known["sm"])),)
    target = Target(
        platform=platform,
        gpus=gpus,
        gpu_visible=True,
        driver=known.get("driver", ""),
        toolkits=(InstalledToolkit(version=cuda, home=""),) if cuda else (),
        compilers=(InstalledCompiler(name=name, version=compiler),) if compiler else (),
    )
    have: Parts = {
        "python": known.get("python", ""),
        "torch": known.get("torch", ""),
        "torch_cuda": "" if broken == "torch_cuda" else known.get("torch_cuda", ""),
        "cuda": cuda,
        "compiler": compiler,
    }
    return Situation(project, target, have, kb, near={"cuda": guess} if guess else {})


def _gated_cuda(known: Mapping[str, str], knowledge: Knowledge) -> str:
    """Guess nvcc's release from the newest gcc that it takes."""
    limit = parse(known.get("gcc_max", "0")).major
    releases = [c.version for c in knowledge.cudas.values() if c.gcc_max == limit]
    if known.get("torch_cuda") in releases:
        return known["torch_cuda"]
    return max(releases, key=parse, default="")
