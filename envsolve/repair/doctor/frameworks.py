"""Whether the active environment's JAX and TensorFlow can use its GPUs."""

from collections.abc import Iterator

from msgspec.structs import replace

from envsolve import solver
from envsolve.model.errors import NoSolution
from envsolve.model.plan import Framework
from envsolve.model.project import Evidence, Needs, Project, Requirement
from envsolve.model.request import Request, version_spec
from envsolve.model.requirements import name_of
from envsolve.model.versions import minor, sort_key
from envsolve.repair.diagnosis.commands import Commands
from envsolve.repair.doctor.machine import ActiveMachine
from envsolve.repair.findings import Finding
from envsolve.solver.frameworks.goal import Goal
from envsolve.solver.packages.requirements import matches
from envsolve.solver.space import Problem


def stand_in(machine: ActiveMachine) -> Project | None:
    """Without a repo, return one that needs what is installed, if that is not torch."""
    python, here = machine.python, Evidence("the environment", 0)
    if python is None or python.torch or not python.frameworks:
        return None
    needs = (
        Requirement(name=f.name, spec=f"=={f.version}", evidence=here) for f in python.frameworks
    )
    return Project(root="", needs=Needs(requirements=tuple(needs)))


def findings(machine: ActiveMachine, p: Problem, commands: Commands) -> Iterator[Finding]:
    """Judge the repo's main framework, unless that is torch."""
    goal = p.frameworks.main
    if goal is None or machine.python is None:
        return
    own = next((one for one in machine.python.frameworks if one.name == goal.name), None)
    for cause, summary in _faults(machine, goal, own):
        yield Finding(cause=cause, summary=summary, fix=_fix(machine, p, goal, commands))


def _faults(machine: ActiveMachine, goal: Goal, own: Framework | None) -> Iterator[tuple[str, str]]:
    if own is None:
        yield "framework-missing", f"this Python has no {goal.name}"
        return
    build, versions = f"{own.name} {own.version}", machine.packages
    same = [b for b in goal.builds if b.version == own.version]
    if goal.is_for_cpu:
        return
    if not own.cuda:
        yield "cpu-only-framework", f"{build} has no CUDA, so it runs on the CPU"
    elif same and machine.target.gpus and not any(map(goal.serves, same)):
        yield "no-kernel-image", f"no build of {build} {goal.shortfall(same)}"
    for part, version in versions.items():
        is_part = part.startswith(own.name) and goal.owns(name_of(part))
        if is_part and minor(str(sort_key(version))) != minor(str(sort_key(own.version))):
            yield "package-mismatch", f"{build} is installed beside {part} {version}"


def _fix(machine: ActiveMachine, p: Problem, goal: Goal, commands: Commands) -> str:
    """Return the command that installs the build which a plan for this Python would take."""
    assert machine.python
    request = Request(python=version_spec("python", machine.python.version))
    try:
        plan = solver.solve(p.project, replace(p.target, pythons=()), request, p.kb)
    except NoSolution as refusal:
        return "\n".join(f"# {line}" for line in (*refusal.conflict, *refusal.ways_out))
    own = (*goal.signs.packages, "nvidia-*")
    lines = [line for line in plan.recipe.packages.requirements if matches(name_of(line), own)]
    return commands.pip(lines)
