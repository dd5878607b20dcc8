"""The toolchain for a virtual environment that was made from requirements.txt.

pip has no compilers and no system libraries, so conda-forge's go into a folder inside it.
"""

import sys
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from envsolve.model import events, programs
from envsolve.model.errors import EnvsolveError
from envsolve.model.files import write_atomic
from envsolve.model.plan import Plan
from envsolve.model.requirements import FAMILY, name_of
from envsolve.setup import makers, removing
from envsolve.setup.context import python_in
from envsolve.setup.environment import Environment, text_of

_OF_PIP = ("python", "pip", "uv", "pytorch", *FAMILY)
_LIBRARIES = ("py-rattler>=0.30", "pyyaml>=6")


def install(plan: Plan, environment: Environment) -> None:
    python = python_in(environment.real, plan)
    version = programs.capture([python, "-Ic", "import sys; print(*sys.version_info[:2], sep='.')"])
    if version.stdout.strip() != plan.python:
        raise EnvsolveError(
            f"the active environment has Python {version.stdout.strip() or 'none'}, and the plan "
            f"has {plan.python}. Make it with that Python, or drop --active."
        )
    specs = tuple(spec for spec in plan.recipe.conda if name_of(spec) not in _OF_PIP)
    if not specs:
        return
    tools, record = environment.state / "tools", environment.state / "packages"
    only_tools = replace(plan, recipe=replace(plan.recipe, conda=specs), pins=None)
    fallback = () if makers.has_conda(plan) else _own_conda(python, environment.state / "rattler")
    maker = makers.Conda(only_tools, None, fallback)
    if text_of(record) != maker.digest:
        events.step(f"Getting what pip cannot give, into {tools}")
        removing.delete(tools)
        maker.run("create", tools)
        write_atomic(record, maker.digest.encode())


def _own_conda(python: Path, libraries: Path) -> Sequence[str]:
    """Have the environment's pip fetch what stands in for conda, for the Python that runs setup."""
    if not (libraries / "rattler").is_dir():
        own = "{}.{}".format(*sys.version_info)
        options = ["--quiet", "--only-binary=:all:", f"--python-version={own}", "--target"]
        if programs.run([python, "-Im", "pip", "install", *options, libraries, *_LIBRARIES]):
            raise EnvsolveError("pip could not get py-rattler, which stands in for conda.")
    paths = [*sys.path, str(libraries)]
    start = f"import sys; sys.path[:] = {paths!a}; import envsolve.locking.own_conda as c; c.main()"
    return sys.executable, "-I", "-c", start
