"""environment.yml and requirements.txt, for those who would rather not run the setup script."""

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from envsolve.model import private
from envsolve.model.plan import Plan
from envsolve.model.versions import overlap, simplified
from envsolve.output.scripts import header


def pip_lines(plan: Plan) -> list[str]:
    """Return what one pip run can install: all but what is compiled against torch."""
    options = (f"{option} {url}" for option, url in pip_indexes(plan))
    # The name before such a URL may be a guess, and pip refuses a wrong one.
    guessed = {c.name for c in plan.recipe.packages.companions if c.with_deps}
    lines = ((r.name in guessed and r.url) or str(r) for r in pip_requirements(plan))
    return list(dict.fromkeys((*options, *lines)))


def pip_indexes(plan: Plan) -> list[tuple[str, str]]:
    """Return each further place to look for packages, after the option that names it to pip."""
    recipe, packages = plan.recipe, plan.recipe.packages
    found = [("--extra-index-url", recipe.torch_index)]
    found += [(index.option, index.url) for index in packages.indexes]
    found += [("--find-links", c.find_links) for c in packages.companions if not c.compiled]
    return [(option, url) for option, url in dict.fromkeys(found) if url]


def pip_requirements(plan: Plan) -> list[Requirement]:
    recipe, packages = plan.recipe, plan.recipe.packages
    torch = list(recipe.torch)
    if plan.torch and plan.torch.source == "system":
        torch = [f"torch=={plan.torch.version}"]
    if plan.platform == "win-64" and recipe.torch_index and "+" not in torch[0]:
        torch[0] = _torch_wheel(plan)
    lines = [*torch, *recipe.toolkit, *recipe.tools, *packages.requirements]
    lines += [c.requirement for c in packages.companions if not c.compiled]
    # A requirements file holds no constraints, so they join the requirements that they limit.
    limits = {line: Requirement(line) for line in packages.constraints}
    merged = []
    for requirement in map(Requirement, lines):
        for line, limit in limits.items():
            if limit.name == requirement.name and not requirement.url and not limit.marker:
                both = requirement.specifier & limit.specifier
                if line not in packages.soft or overlap(str(both)):
                    requirement.specifier = both
        requirement.specifier = SpecifierSet(simplified(str(requirement.specifier)))
        merged.append(requirement)
    return merged


def conda_specs(plan: Plan) -> tuple[str, ...]:
    return (*plan.recipe.conda, *plan.recipe.conda_libraries) or (f"python={plan.python}", "pip")


def variables(plan: Plan) -> dict[str, str]:
    """Return the build's variables that do not depend on where the environment is."""
    recipe, found = plan.recipe, dict(plan.env)
    if plan.toolkit:
        # An empty CUDA_HOME hides the machine's setting, and torch then takes the nvcc on PATH,
        # which is the environment's.
        found |= {"CUDA_HOME": recipe.system_cuda}
        if plan.platform == "win-64":  # NVIDIA's installer sets this, and torch reads it next
            found |= {"CUDA_PATH": recipe.system_cuda}
    if recipe.system_cxx:
        found |= {"CC": recipe.system_cc, "CXX": recipe.system_cxx}
    hidden = (private.HOME, private.ROOT)  # such a tool is left to the user's own shell
    return {name: value for name, value in found.items() if not value.startswith(hidden)}


def _torch_wheel(plan: Plan) -> str:
    """Name torch by its URL, since PyPI's wheel for Windows has the same version and no CUDA."""
    python = "cp" + plan.python.replace(".", "")
    abi = f"{python}m" if plan.python in ("3.6", "3.7") else python
    wheel = f"torch-{plan.toolchain.torch}-{python}-{abi}-win_amd64.whl"
    return f"torch @ {plan.recipe.torch_index}/{wheel}"


def compiled_later(plan: Plan) -> list[str]:
    later = [c.requirement for c in plan.recipe.packages.companions if c.compiled]
    if not later:
        return []
    intro = "# These compile against torch. Install them next, with pip --no-build-isolation:"
    return [intro, *(f"#   {requirement}" for requirement in later)]


def requirements_txt(plan: Plan) -> bytes:
    return "\n".join([header(plan), *pip_lines(plan), *compiled_later(plan), ""]).encode()


def _quoted(text: str) -> str:
    """Quote text for YAML, without PyYAML, whose import takes a twentieth of `resolve`'s time."""
    escaped = text.encode("unicode_escape").decode()
    return '"' + escaped.replace('"', '\\"') + '"'


def environment_yml(plan: Plan) -> bytes:
    lines = ["name: envsolve", "channels:"]
    lines += (f"- {_quoted(channel)}" for channel in plan.recipe.channels or ["conda-forge"])
    lines += ["dependencies:", *(f"- {_quoted(spec)}" for spec in conda_specs(plan))]
    pip = [f"  - {_quoted(line)}" for line in pip_lines(plan)]
    lines += ["- pip:", *pip] if pip else ["- pip: []"]
    given = [f"  {_quoted(key)}: {_quoted(value)}" for key, value in variables(plan).items()]
    if given:
        lines += ["variables:", *given]
    return "\n".join([header(plan), *compiled_later(plan), *lines, ""]).encode()
