"""A plan, as a person reads it."""

import math
import os
import shlex
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from urllib.parse import urlsplit

from envsolve.cli.common import print_result, say
from envsolve.model.plan import Framework, Plan
from envsolve.model.plan.builds import Generator
from envsolve.setup.progress import about
from envsolve.setup.terminal import width_of, wrapped

_MANY_FILES, _SECONDS_A_FILE = 8, 30  # the second is that of an ordinary extension
_NO_ENTRY = "none was found, so no script will be checked; --entry PATH names one"


def show(plan: Plan, answers: Mapping[str, tuple[str, ...]], *, err: bool) -> None:
    lines = list(_table(plan))
    sections = {
        "Entries": _wrapped(plan.entries) if plan.recipe.starts else [_NO_ENTRY],
        "Setup will clone": [f"{one.path} ({one.url})" for one in plan.recipe.clones],
        "Setup will build": _builds(plan),
        "Setup will run": [
            s for i in plan.recipe.installs if isinstance(i, Generator) for s in i.steps
        ],
        "Setup will install published wheels": [
            f"{one.name} from {urlsplit(one.find_links).hostname}"
            for one in plan.recipe.packages.companions
            if one.find_links
        ],
        "Setup will install from source": _from_source(plan),
        "Differs from what the repo states": [
            f"{d.name} {d.stated} -> {d.chosen}: {d.why}" for d in plan.deviations
        ],
        "Setup will patch": _patches(plan),
        "Setup will restore": [str(one) for one in plan.recipe.compat.restored],
        "Left out, so the environment will not be ready": _left_out(plan, required=True),
        "Left out (--extra NAME adds a package or a build)": _left_out(plan, required=False),
        "Setup does not run": [
            f"{i.name}  ({i.why})" for i in plan.left_out if i.cause == "manual"
        ],
        **{f"Why not {text}": list(facts) for text, facts in answers.items()},
    }
    for title, items in sections.items():
        if items:
            lines += ["", f"{title}:", *(f"  {item}" for item in items)]
    for warning in plan.warnings:
        say(f"warning: {warning}")
    print_result([*lines, ""], err=err)


def next_command(plan: Plan, folder: Path) -> str:
    folder = folder.resolve()
    near = folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder
    if plan.platform == "win-64":
        return f'powershell -ExecutionPolicy Bypass -File "{near / "setup.ps1"}"'
    return f"bash {shlex.quote(str(near / 'setup.sh'))}"


def _table(plan: Plan) -> Iterator[str]:
    toolkit, compiler = plan.toolkit, plan.compiler
    why = {"toolkit": "there is no CUDA code to compile"} | plan.why
    chosen = {
        "python": plan.python,
        **{framework.name: _build(plan, framework) for framework in plan.frameworks},
        "toolkit": f"nvcc {toolkit.version} ({toolkit.source})" if toolkit else "none",
        "compiler": f"{compiler.name} {compiler.version}" if compiler else "",
        "archs": ";".join(plan.arch_list) if toolkit else "",
        "driver": f"{plan.min_driver} or newer",
    }
    width, margin = max(map(len, chosen.values())), max(9, *map(len, chosen))
    for part, value in chosen.items():
        if value:
            yield f"{part:{margin}} {value:{width}}  {why.get(part, '')}".rstrip()
    if toolkit and plan.evidence == "proven":
        yield "This toolchain is proven: a probe extension, not the repo, was built with it."
    elif toolkit:
        yield "This toolchain is inferred: it obeys every rule, but no build of it is on record."


def _build(plan: Plan, framework: Framework) -> str:
    text = f"{framework.version}, " + (f"CUDA {framework.cuda}" if framework.cuda else "CPU only")
    return f"{text} ({plan.torch.source})" if plan.torch and framework.name == "torch" else text


def _wrapped(names: Iterable[str], why: str = "") -> list[str]:
    text = ", ".join(names) + (f": {why}" if why else "")
    width = width_of(sys.stderr) or 100
    return wrapped(text, width - 2, "  ").splitlines()  # less the section's indent


def _builds(plan: Plan) -> list[str]:
    lines = [f"{build.path} ({build.kind})" for build in plan.builds]
    files, cores = sum(build.files for build in plan.builds), os.cpu_count() or 1
    if files >= _MANY_FILES:
        time = about(math.ceil(files / cores) * _SECONDS_A_FILE)
        lines.append(f"{files} files in all: {time} on this machine, or more for large kernels")
    return lines


def _from_source(plan: Plan) -> list[str]:
    compiled = {c.name for c in plan.recipe.packages.companions if c.compiled}
    return _wrapped(
        f"{package.name} (compiled)" if package.name in compiled else package.name
        for package in plan.packages
        if package.route in ("source", "git")
    )


def _left_out(plan: Plan, *, required: bool) -> list[str]:
    names: dict[str, list[str]] = {}
    for item in plan.left_out:
        if item.required == required and item.cause != "manual":
            names.setdefault(item.why, []).append(item.name)
    return [line for why, some in names.items() for line in _wrapped(some, why)]


def _patches(plan: Plan) -> list[str]:
    kinds: dict[str, list[str]] = {}
    for patch in plan.patches:
        kinds.setdefault(patch.file, []).append(patch.kind)
    return [f"{file} ({', '.join(names)})" for file, names in kinds.items()]
