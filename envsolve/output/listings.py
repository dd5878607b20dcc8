"""environment.yml and requirements.txt, for those who would rather not run the setup script."""

import json

from packaging.requirements import Requirement

from envsolve.output.render import header
from envsolve.plan import Plan


def pip_lines(plan: Plan) -> list[str]:
    """What one pip run can install: all but the packages that are compiled against torch."""
    recipe, packages = plan.recipe, plan.recipe.packages
    ready = [c for c in packages.companions if not c.compiled]
    options = [f"--extra-index-url {recipe.torch_index}"] if recipe.torch_index else []
    options += [f"{index.option} {index.url}" for index in packages.indexes]
    options += [f"--find-links {c.find_links}" for c in ready if c.find_links]
    torch = [f"torch=={plan.torch.version}"] if plan.torch.source == "system" else recipe.torch
    if plan.platform == "win-64" and recipe.torch_index and "+" not in torch[0]:
        torch = [_torch_wheel(plan), *torch[1:]]
    lines = [*torch, *recipe.toolkit, *recipe.tools, *packages.requirements]
    lines += [c.requirement for c in ready]
    # A requirements file holds no constraints, so they join the requirements that they limit.
    limits = [Requirement(line) for line in packages.constraints]
    merged = []
    for requirement in map(Requirement, lines):
        for limit in limits:
            if limit.name == requirement.name and not requirement.url and not limit.marker:
                requirement.specifier &= limit.specifier
        merged.append(str(requirement))
    return list(dict.fromkeys((*options, *merged)))


def _torch_wheel(plan: Plan) -> str:
    """By its address, since PyPI's wheel for Windows has the same version and no CUDA."""
    python = "cp" + plan.python.replace(".", "")
    abi = python + "m" * (plan.python in ("3.6", "3.7"))
    wheel = f"torch-{plan.torch.version}-{python}-{abi}-win_amd64.whl"
    return f"torch @ {plan.recipe.torch_index}/{wheel}"


def _compiled_later(plan: Plan) -> list[str]:
    later = [c.requirement for c in plan.recipe.packages.companions if c.compiled]
    if not later:
        return []
    intro = "# These compile against torch. Install them next, with pip --no-build-isolation:"
    return [intro, *(f"#   {requirement}" for requirement in later)]


def requirements_txt(plan: Plan) -> bytes:
    return "\n".join([header(plan), *pip_lines(plan), *_compiled_later(plan), ""]).encode()


def environment_yml(plan: Plan) -> bytes:
    recipe = plan.recipe
    conda = (*recipe.conda, *recipe.conda_libraries) or (f"python={plan.python}", "pip")
    variables = dict(plan.env)
    if plan.toolkit:
        # A variable cannot name the environment's own folder. An empty one hides the machine's
        # setting, and torch then takes the nvcc on PATH, which is the environment's.
        variables |= {"CUDA_HOME": recipe.system_cuda}
        if plan.platform == "win-64":  # NVIDIA's installer sets this, and torch reads it next
            variables |= {"CUDA_PATH": recipe.system_cuda}
    if recipe.system_cxx:
        variables |= {"CC": recipe.system_cc, "CXX": recipe.system_cxx}
    lines = [header(plan), *_compiled_later(plan), "name: envsolve", "channels:"]
    lines += [f"  - {_scalar(c)}" for c in recipe.channels or ["conda-forge"]]
    lines += ["dependencies:", *(f"  - {_scalar(spec)}" for spec in conda)]
    lines += ["  - pip:", *(f"      - {_scalar(line)}" for line in pip_lines(plan))]
    if variables:
        lines += ["variables:", *(f"  {_scalar(k)}: {json.dumps(v)}" for k, v in variables.items())]
    return "\n".join([*lines, ""]).encode()


def _scalar(text: str) -> str:
    """Bare where YAML cannot misread it; else as JSON, which is YAML too."""
    words = ("y", "n", "yes", "no", "on", "off", "true", "false", "null")
    bare = text[:1].isalpha() and all(c.isalnum() or c in "-_.=<>,*/+" for c in text)
    return text if bare and text.lower() not in words else json.dumps(text)
