"""setup.sh, env.sh and the definitions of container images."""

import re
import shlex
from collections.abc import Mapping
from pathlib import PurePosixPath

from envsolve import layout
from envsolve.output.render import render
from envsolve.plan import Plan

_UNCOPIED = ("env", "env.previous", ".prefix", ".pixi", "envs/*/env")


def files(
    plan: Plan, inside: PurePosixPath | None, shared: Mapping[str, object]
) -> dict[str, bytes]:
    """`inside` is where the files lie within the repo, if they do."""
    recipe = plan.recipe
    conda = recipe.manager == "conda"
    folder = inside or PurePosixPath(".envsolve")
    image = {
        "base_image": "condaforge/miniforge3:25.3.1-0" if conda else f"python:{plan.python}",
        "uses_system": bool(recipe.system_python or recipe.system_cuda or recipe.system_cxx),
        "outside": inside is None,
    }
    return {
        "setup.sh": render(
            "setup.sh", plan, uname=f"Linux {layout.MACHINES[plan.platform]}", **shared
        ),
        "env.sh": render("env.sh", plan, compilers=layout.compilers(plan.platform), **shared),
        "Dockerfile": render("Dockerfile", plan, inside=f"/repo/{folder}", **image),
        "Dockerfile.dockerignore": "".join(f"{folder}/{name}\n" for name in _UNCOPIED).encode(),
        "apptainer.def": render("apptainer.def", plan, folder=_quoted(str(folder)), **image),
    }


def _quoted(text: str) -> str:
    """A shell word in which Apptainer finds no `{{ ARGUMENT }}` and no `%section`."""
    return re.sub(r"[{\n]", r"\g<0>''", shlex.quote(text))
