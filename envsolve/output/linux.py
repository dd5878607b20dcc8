"""setup.sh, env.sh and the definitions of container images."""

import re
import shlex
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from envsolve.kb import layout
from envsolve.model import runner
from envsolve.model.plan import Plan
from envsolve.model.versions import parse
from envsolve.output import ignores
from envsolve.output.render import render


def files(
    plan: Plan, repo: Path, inside: PurePosixPath | None, shared: Mapping[str, object]
) -> dict[str, bytes]:
    """`inside` is where the files lie within the repo, if they do."""
    recipe = plan.recipe
    conda = recipe.manager == "conda"
    folder = inside or PurePosixPath(".envsolve")
    image = {
        "base_image": "condaforge/miniforge3:25.3.1-0" if conda else f"python:{plan.python}",
        "uses_system": bool(recipe.system_python or recipe.system_cuda or recipe.system_cxx),
        "old_python": not conda and parse(plan.python).release < runner.OLDEST_PYTHON,
        "outside": inside is None,
    }
    return {
        "setup.sh": render("setup.sh", plan, **shared),
        "env.sh": render("env.sh", plan, compilers=layout.compilers(plan.platform), **shared),
        "Dockerfile": render("Dockerfile", plan, inside=f"/repo/{folder}", **image),
        "apptainer.def": render(
            "apptainer.def",
            plan,
            folder=_quoted(str(folder)),
            repo_tests=_find_tests(ignores.image_rules(repo, inside)),
            plan_names=" -o ".join(f"-name {_quoted(name)}" for name in ignores.FOR_SETUP),
            **image,
        ),
        **ignores.dockerignore(repo, inside),
    }


def _find_tests(rules: list[str]) -> list[str]:
    return [f"-regex {_quoted(regex)} {action} -o" for regex, action in ignores.find_tests(rules)]


def _quoted(text: str) -> str:
    """A shell word in which Apptainer finds no `{{ ARGUMENT }}` and no `%section`."""
    return re.sub(r"[{\n]", r"\g<0>''", shlex.quote(text))
