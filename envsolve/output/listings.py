"""environment.yml and requirements.txt, for those who would rather not run the setup script."""

import posixpath
import re
import shlex
from collections.abc import Sequence
from pathlib import PureWindowsPath
from urllib.parse import quote

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from envsolve.model import private
from envsolve.model.pinned import conda_pins, conda_pins_with_channels, pip_pins
from envsolve.model.plan import Plan
from envsolve.model.plan.packages import Companion
from envsolve.model.requirements import channels_for, name_of, spec_of
from envsolve.model.versions import overlap, simplified
from envsolve.output.packages import FOLDER, Own, is_plain, needs_patching
from envsolve.output.pylock import supplied_family
from envsolve.output.scripts import header

NOT_PINNED = (
    "# Not pinned: this gives other versions than `envsolve install`, without the authors'",
    "# behaviour. Run `envsolve resolve` where the indexes answer.",
)


def pip_lines(plan: Plan, own: Sequence[Own] = (), way: str = ".") -> list[str]:
    """Return what one pip run can install: all but what is compiled against torch.

    `way` leads from where pip runs to the written folder.
    """
    options = [f"{option} {url}" for option, url in pip_indexes(plan)]
    # The name before such a URL may be a guess, and pip refuses a wrong one.
    guessed = {c.name for c in plan.recipe.packages.companions if c.with_deps}
    lines = [(r.name in guessed and r.url) or str(r) for r in pip_requirements(plan, own)]
    if own:  # pip and uv look for this folder beside the file, and for a package where they run
        options.append(f"--find-links ./{FOLDER}")
    for path in (posixpath.normpath(f"{way}/{FOLDER}/{one.file}") for one in own if one.is_folder):
        lines.append(f"./{path}" if re.fullmatch(r"[\w./-]+", path) else f"file:{quote(path)}")
    return list(dict.fromkeys((*options, *lines)))


def pip_indexes(plan: Plan) -> list[tuple[str, str]]:
    """Return each further place to look for packages, after the option that names it to pip."""
    recipe, packages, pins = plan.recipe, plan.recipe.packages, pip_pins(plan)
    found = [("--extra-index-url", recipe.torch_index)]
    found += [(index.option, index.url) for index in packages.indexes]
    lines = (*pins.pip, *pins.later) if pins else map(_line_of, packages.companions)
    by_address = {name_of(line) for line in lines if " @ " in line}
    found += [
        ("--find-links", c.find_links) for c in packages.companions if c.name not in by_address
    ]
    return [(option, url) for option, url in dict.fromkeys(found) if url]


def _line_of(companion: Companion) -> str:
    """As a link, pip passes over a wheel whose name alone has a local version."""
    place = companion.find_links
    return f"{companion.name} @ {place}" if place.endswith(".whl") else companion.requirement


def pip_requirements(plan: Plan, own: Sequence[Own] = ()) -> list[Requirement]:
    pins = pip_pins(plan)
    if pins is None:
        return unpinned(plan)
    lines = [line for line in pins.pip if spec_of(line) or name_of(line) not in pins.unfit]
    if plan.platform == "win-64" and plan.recipe.torch_index and "+" not in plan.recipe.torch[0]:
        lines = [_torch_wheel(plan) if name_of(line) == "torch" else line for line in lines]
    archives = (one for one in own if not one.is_folder and one.name not in pins.unfit)
    return [*map(Requirement, (*lines, *(f"{one.name}=={one.version}" for one in archives)))]


def unpinned(plan: Plan) -> list[Requirement]:
    """Return the plan's own requirements, each with its limits."""
    recipe, packages = plan.recipe, plan.recipe.packages
    torch = list(recipe.torch)
    if plan.torch and plan.torch.source == "system":
        torch = [f"torch=={plan.torch.version}"]
    if plan.platform == "win-64" and recipe.torch_index and "+" not in torch[0]:
        torch[0] = _torch_wheel(plan)
    lines = [*torch, *recipe.toolkit, *recipe.tools, *packages.requirements]
    lines += [_line_of(c) for c in packages.companions if not c.compiled]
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
    recipe = plan.recipe
    loose = (*recipe.conda, *recipe.conda_libraries) or (f"python={plan.python}", "pip")
    return conda_pins_with_channels(plan) or loose


def variables(plan: Plan) -> dict[str, str]:
    """Return the build's variables that do not depend on where the environment is."""
    recipe, found = plan.recipe, dict(plan.env)
    if plan.toolkit:
        # Empty ones hide the machine's settings, and torch then takes the nvcc on PATH, which is
        # the environment's.
        found |= dict.fromkeys(("CUDA_HOME", "CUDA_PATH"), recipe.system_cuda)
    if recipe.system_cxx:
        found |= {"CC": recipe.system_cc, "CXX": recipe.system_cxx}
    hidden = (private.HOME, private.ROOT)  # such a tool is left to the user's own shell
    return {name: value for name, value in found.items() if not value.startswith(hidden)}


def _torch_wheel(plan: Plan) -> str:
    """Name torch by its URL, since PyPI's wheel for Windows has the same version and no CUDA."""
    python = "cp" + plan.python.replace(".", "")
    abi = f"{python}m" if plan.python in ("3.6", "3.7") else python
    wheel = f"torch-{plan.torch and plan.torch.version}-{python}-{abi}-win_amd64.whl"
    return f"torch @ {plan.recipe.torch_index}/{wheel}"


def _left_to_setup(plan: Plan) -> list[str]:
    """Return the packages that no listing installs."""
    pins, companions = pip_pins(plan), plan.recipe.packages.companions
    return list(pins.later) if pins else [c.requirement for c in companions if c.compiled]


def needs_setup(plan: Plan) -> bool:
    """Tell whether anything is left to fetch, patch or build once the packages are in."""

    def has_work(one: Plan) -> bool:
        recipe = one.recipe
        builds = [x for x in recipe.installs if not (is_plain(x, one) and pip_pins(plan))]
        fetched = recipe.submodules or recipe.clones
        patches = needs_patching(one) or (one.patches and not pip_pins(plan))
        return bool(patches or builds or fetched)

    return bool(_left_to_setup(plan)) or any(map(has_work, (plan, *plan.others)))


def notes(plan: Plan, own: Sequence[Own], command: str) -> list[str]:
    """Return comments on what a listing does not show. `command` is the one that builds."""
    lines = [f"# Then patch and build with:  {command}"] if needs_setup(plan) else []
    if later := _left_to_setup(plan):
        lines += ["# That also installs:", *(f"#   {line}" for line in later)]
    for one in own:
        if urls := [line for line in one.stands_for if not spec_of(line)]:
            lines += [f"# {one.name} installs:", *(f"#   {line}" for line in urls)]
    return lines


def _head(plan: Plan, own: Sequence[Own], way: str, is_pinned: bool, command: str) -> list[str]:
    """The last word of `command` is the file's own name."""
    where = "this folder" if way == "." else "the repo's top"
    folder = "" if way == "." else f"{way}/"
    if not way.isprintable():
        folder = "THIS_FOLDER/"
    setup = f"bash {shlex.quote(folder + 'setup.sh')} --active"
    if plan.platform == "win-64":
        setup = f"{PureWindowsPath(folder, 'setup.bat')} -Active"
    *words, file = command.split()
    return [
        header(plan),
        *(() if is_pinned else NOT_PINNED),
        f"# In {where}, run:  {shlex.join([*words, folder + file])}",
        *notes(plan, own, setup),
    ]


def requirements_txt(plan: Plan, own: Sequence[Own] = (), way: str = ".") -> bytes:
    lines = _head(plan, own, way, bool(pip_pins(plan)), "pip install -r requirements.txt")
    lines.append(f"# It is for Python {plan.python} on {plan.platform}.")
    if of_conda := [spec for spec in plan.recipe.packages.conda if spec.isprintable()]:
        lines.append(f"# pip cannot give these of conda's packages: {', '.join(of_conda)}.")
        if plan.platform == "win-64":
            lines.append("# For those, run setup.bat -Active, and then env.bat.")
        else:
            lines.append("# If the system lacks one, run setup.sh --active, and source env.sh.")
    family = supplied_family(plan) if pip_pins(plan) else []
    if family and plan.torch:
        wanted = f"{plan.torch.source}'s build for CUDA {plan.torch.cuda}"
        lines.append(f"# The plan's torch is {wanted}. PyPI's may not run on the GPU.")
    return "\n".join([*lines, *pip_lines(plan, own, way), *family, ""]).encode()


def _quoted(text: str) -> str:
    """Quote text for YAML, without PyYAML, whose import takes a twentieth of `resolve`'s time."""
    escaped = text.encode("unicode_escape").decode()
    return '"' + escaped.replace('"', '\\"') + '"'


def environment_yml(plan: Plan, own: Sequence[Own] = (), way: str = ".") -> bytes:
    """conda and mamba run pip in this file's folder."""
    is_pinned = bool(pip_pins(plan) and (conda_pins(plan) or not plan.recipe.conda))
    lines = _head(plan, own, way, is_pinned, "conda env create -f environment.yml")
    lines += ["name: envsolve", "channels:"]
    channels = channels_for(plan.recipe.channels or ["conda-forge"], plan.recipe.conda)
    lines += (f"- {_quoted(channel)}" for channel in (*channels, "nodefaults"))
    lines += ["dependencies:", *(f"- {_quoted(spec)}" for spec in conda_specs(plan))]
    pip = pip_lines(plan, own)
    if pip_pins(plan) and plan.torch and plan.torch.source == "system":
        pip += supplied_family(plan)
    lines += ["- pip:", *(f"  - {_quoted(line)}" for line in pip)] if pip else ["- pip: []"]
    given = [f"  {_quoted(key)}: {_quoted(value)}" for key, value in variables(plan).items()]
    if given:
        lines += ["variables:", *given]
    return "\n".join([*lines, ""]).encode()
