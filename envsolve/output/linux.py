"""setup.sh, env.sh and the definitions of container images."""

import re
import shlex
from pathlib import PurePosixPath

from envsolve import layout
from envsolve.output.render import render
from envsolve.plan import Plan


def toolchain_line(plan: Plan) -> str:
    """What an environment cannot change without being made again."""
    parts = [plan.recipe.manager, "python", plan.python, "torch", plan.torch.version]
    parts += [plan.torch.cuda, plan.torch.source]
    parts += ["nvcc", plan.toolkit.version, plan.toolkit.source] if plan.toolkit else []
    parts += [plan.compiler.name, plan.compiler.version] if plan.compiler else []
    return " ".join(parts)


def files(plan: Plan, inside: PurePosixPath | None) -> dict[str, bytes]:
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
            "setup.sh",
            plan,
            uname=f"Linux {layout.MACHINES[plan.platform]}",
            toolchain=toolchain_line(plan),
        ),
        "env.sh": render("env.sh", plan, compilers=layout.compilers(plan.platform)),
        "Dockerfile": render("Dockerfile", plan, inside=f"/repo/{folder}", **image),
        "Dockerfile.dockerignore": f"{folder}/env\n{folder}/.pixi\n".encode(),
        "apptainer.def": render("apptainer.def", plan, folder=_quoted(str(folder)), **image),
    }


def _quoted(text: str) -> str:
    """A shell word in which Apptainer finds no `{{ ARGUMENT }}` and no `%section`."""
    return re.sub(r"[{\n]", r"\g<0>''", shlex.quote(text))
