"""The order of setup's steps."""

import os
import platform
from pathlib import Path

from msgspec.structs import replace

from envsolve.model import events
from envsolve.model.failures import stage, stopped
from envsolve.model.plan import Plan
from envsolve.model.report import Report
from envsolve.model.values import Value
from envsolve.probe import products, staleness
from envsolve.probe.files import stamp_of
from envsolve.setup import (
    artefacts,
    bare_python,
    bootstrap,
    clones,
    compilers,
    compiling,
    entering,
    guard,
    links,
    making,
    others,
    ownership,
    patches,
    probing,
    replacing,
    report,
    restoring,
    schedule,
    users,
    venv_tools,
    verify,
)
from envsolve.setup import environment as places
from envsolve.setup.companions import Companions
from envsolve.setup.context import Setup
from envsolve.setup.environment import Environment
from envsolve.setup.packages import Packages


class Options(Value, frozen=True, kw_only=True):
    recreate: bool = False
    no_build: bool = False
    only: tuple[str, ...] = ()  # the parts to build; none means all
    active: bool = False  # the environment is the user's, and has its packages
    tries: bool = False  # a trial follows, so setup is not done yet
    adding: bool = False  # for `envsolve add`
    variables: tuple[tuple[str, str], ...] = ()  # for this machine; the environment keeps them
    conda: tuple[str, ...] = ()  # the command that stands in where the machine has no conda

    @property
    def partial(self) -> verify.Partial:
        if self.no_build:
            return "no-build"
        return "only" if self.only else ""


def set_up(
    plan: Plan, folder: Path, environment: Environment, restored: bytes, options: Options
) -> Report:
    """Make the environment, fill it and check it. The caller has it `making.held`.

    `restored` is the table of old names. A failure before the checks raises StageError.
    """
    folder, repo = folder.resolve(), Path(plan.repo)
    schedule.job_limit(dict(options.variables))
    with stage("environment"):
        made = _make(plan, folder, environment, options)
        variables = entering.machine_variables(made, dict(options.variables))
        variables.update(ENVSOLVE_SETUP="1", ENVSOLVE_PREFIX=str(made.real))
        setup = entering.enter(plan, folder, made, variables)
        _check_toolkit(setup, options)
        entering.keep_script(setup)
    verdict = fill(setup, restored, options)
    if verdict.ok and not options.active:
        making.finish(folder, environment, made, repo)
    if verdict.ready and not options.tries:
        say_done(setup)
    return verdict


def say_done(setup: Setup) -> None:
    events.step(f"Done. To enter the environment, {entering.how_to_enter(setup)}")


def _make(plan: Plan, folder: Path, environment: Environment, options: Options) -> Environment:
    if options.active:
        (environment.state / "done").mkdir(parents=True, exist_ok=True)
        if (environment.real / "pyvenv.cfg").is_file():
            venv_tools.install(plan, environment)
        places.remember(folder, environment.prefix)
        return environment
    if plan.compiler and plan.compiler.name == "msvc":  # first: setup cannot download it
        events.step(f"Using MSVC {entering.find_msvc(plan, folder, environment)}")
    return making.make(plan, folder, environment, recreate=options.recreate, conda=options.conda)


def _check_toolkit(setup: Setup, options: Options) -> None:
    """micromamba reports success when the script that runs NVIDIA's installer fails."""
    by_installer = setup.variables.get("ENVSOLVE_TOOLKIT_INSTALLER") and not options.active
    if by_installer and not Path(setup.variables["CUDACXX"]).exists():
        # So that the next run makes the environment anew, or has conda install again.
        record = "toolchain" if (setup.state / "unfinished").exists() else "packages"
        (setup.state / record).unlink()
        needs = "It needs the network and the system's libxml2."
        message = f"NVIDIA's installer left no nvcc; see above. {needs}"
        raise stopped("environment", "conda", message)


def fill(setup: Setup, restored: bytes, options: Options) -> Report:
    """Install, patch, build and check, in an environment that is there."""
    last = Environment(setup.prefix, setup.prefix).report()
    (setup.state / "report.json").unlink(missing_ok=True)
    with stage("environment"):
        take_over(setup)
    if not options.active:
        with stage("packages"):
            if setup.plan.torch:
                events.step("Installing torch")
            Packages(setup).install_torch()
            events.step("Installing the requirements")
            Packages(setup).install_requirements()
        # With its packages in, the environment is of use, and setup no longer removes it unasked.
        (setup.state / "unfinished").unlink(missing_ok=True)
    with stage("sources"):
        _prepare(setup, restored)
    with stage("build"):
        if options.no_build:
            compiling.retire_records(setup)
            bootstrap.keep_libraries(setup.folder)
        else:
            for one in (setup, *(() if options.only else others.setups(setup))):
                _build(one, options)
    with stage("import"):
        return _verify(setup, options, last)


def take_over(setup: Setup) -> None:
    """Before anything changes: say whose the environment is, and save what a failure puts back."""
    prefix, folder, repo = setup.prefix, setup.folder, setup.repo
    previous = Environment(prefix, prefix).previous
    ownership.claim_new(prefix)
    probing.install(setup)
    probing.install_inside(setup)
    for other in others.setups(setup):
        guard.settle(other.repo, guard.Builder(artefacts.plan_name(other.folder, other.repo)))
    linked = setup.recipe.python_path or any(i.is_installed for i in setup.recipe.installs)
    users.register(prefix, folder, linked=bool(linked))
    guard.settle(repo, guard.Builder(artefacts.plan_name(folder, repo)))  # after a killed setup
    for state in (setup.state, previous.state):
        artefacts.take_over(state, repo, folder)
    replacing.tidy(prefix, folder, repo)
    if (previous.state / "toolchain").exists():
        replacing.checkpoint(previous.real, repo)


def _prepare(setup: Setup, restored: bytes) -> None:
    """Get everything ready for building. After this, nothing needs the network."""
    plan, recipe = setup.plan, setup.recipe
    if not setup.windows:
        links.link(setup)
        if plan.compiler:
            compilers.wrap(setup)
    bare_python.install(setup)
    repos = [setup, *others.setups(setup)]
    for one in repos:
        if one.recipe.submodules:
            events.step("Fetching submodules")
            clones.fetch_submodules(one.plan)
        clones.fetch_clones(one.plan)
    restoring.install(plan, setup.folder, setup.site, restored, setup.installed())
    if any(one.plan.patches for one in repos):
        events.step("Patching the sources")
    for one in repos:
        patches.apply_all(one.repo, one.folder / "patches")
    if recipe.packages.companions:
        events.step("Fetching the packages that are tied to torch")
        Companions(setup).fetch()


def _build(setup: Setup, options: Options) -> None:
    builds = compiling.StaleBuilds(setup, options.only, adding=options.adding)
    tools = verify.Work(setup.state, "toolchain", [setup.plan.toolchain, platform.node()], ())
    if builds and setup.plan.compiler and not tools.is_done():
        events.step("Checking the toolchain")
        with stage("build", "toolchain"):
            verify.toolchain(setup)
        tools.end()
    if builds and "MAX_JOBS" in setup.variables:
        events.detail(f"Building with MAX_JOBS={setup.variables['MAX_JOBS']}")
    builds.run()


def _verify(setup: Setup, options: Options, last: Report | None) -> Report:
    """A check that passed holds while the plan, the repo, the packages and the machine stay."""
    state = setup.state
    machine = [platform.node(), setup.variables.get("CUDA_VISIBLE_DEVICES")]
    names = sorted(path.name for path in setup.in_sites("*-info"))
    files = [*setup.probe.glob("*.py"), *state.glob("companions/*")]
    repos = [setup, *others.setups(setup)]
    for one in repos:
        files += staleness.records_of(state, one.folder).glob("*.json")
        if one.has_repo:
            files += products.sources(one.repo)
    stamps = {str(path): stamp_of(os.path.realpath(path)) for path in files}
    check = verify.Work(state, "verify", [replace(setup.plan, pins=None), machine, names], stamps)
    if last and last.ready and check.is_done() and not any(map(verify.stale_builds, repos)):
        events.step("Nothing has changed since the last check")
        report.save(setup, last)
        return last
    events.step("Verifying")
    check.begin()
    verdict = _checked(setup, options.partial)
    report.show([*verdict.checks, *verdict.starts])
    if verdict.ready:
        check.end()
    return verdict


def check(plan: Plan, folder: Path, environment: Environment) -> Report:
    """Check an environment as it is, as `verify` does."""
    setup = entering.enter(plan, folder.resolve(), environment, {})
    probing.install(setup)
    return _checked(setup, "")


def _checked(setup: Setup, partial: verify.Partial) -> Report:
    verdict = verify.everything(setup, partial)
    for other, stored in zip(others.setups(setup), setup.plan.others, strict=True):
        verdict = others.joined(verdict, verify.everything(other, partial), stored.repo, other.repo)
        report.save(setup, verdict)
    return verdict
