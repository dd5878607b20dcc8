"""A toolchain's Recipe as lines to paste into bash or PowerShell. Prose goes into comments."""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Set

from msgspec.structs import replace

from envsolve.kb.schema.diagnosis import Part
from envsolve.model.plan import Recipe, Toolkit
from envsolve.model.plan.packages import Packages
from envsolve.model.request import Request
from envsolve.model.target import conda_compilers
from envsolve.model.versions import minor, parse
from envsolve.output.scripts import powershell_string
from envsolve.repair.diagnosis.situation import Move, Situation, version_of
from envsolve.solver.recipe import pins_for, recipe_for
from envsolve.solver.search import Search
from envsolve.solver.space import Candidate, CompilerChoice, Problem, PythonChoice

_EXPORT = re.compile(r'^export (\w+)="?([^"\n]*)"?$', re.MULTILINE)
_SITE = "$(python -c 'import site; print(site.getsitepackages()[-1])')"


def comment(text: str) -> str:
    return "# " + " ".join(text.split())


def for_platform(lines: str, platform: str) -> str:
    """Turn lines for bash into PowerShell on Windows. Only variables differ."""
    if platform != "win-64":
        return lines
    return _EXPORT.sub(r'$env:\1 = "\2"', lines).replace("$CONDA_PREFIX", "$env:CONDA_PREFIX")


def new_environment(python: str) -> list[str]:
    name = "py" + python.replace(".", "")
    return [f"conda create -n {name} -c conda-forge python={python} pip", f"conda activate {name}"]


def one_of(ways: Iterable[list[str]]) -> str:
    """Join several ways, and comment out all but the first, so that they can be pasted."""
    lines: list[str] = []
    for way in filter(None, ways):
        acts = any(not line.startswith("#") for line in lines)
        lines += ["# Or:"] if lines else []
        lines += _muted(way) if acts else way
    return "\n".join(lines)


def _muted(lines: Iterable[str]) -> list[str]:
    return [line if line.startswith("#") else f"#   {line}" for line in lines]


class Commands:
    """Words commands for one machine. Unless `conda`, tools go beside its environment."""

    def __init__(self, situation: Situation, *, conda: bool = True) -> None:
        self.situation = situation
        self.problem = situation.problem
        self.windows = self.problem.target.platform == "win-64"
        self.conda = conda

    def quote(self, word: str) -> str:
        if not self.windows:
            return shlex.quote(word)
        return word if re.fullmatch(r"[\w.=+:/\\-]+", word, re.ASCII) else powershell_string(word)

    def export(self, name: str, value: str) -> str:
        if self.windows:
            return f"$env:{name} = {powershell_string(value)}"
        return f"export {name}={self.quote(value)}"

    def pip(self, words: Iterable[str]) -> str:
        return "python -m pip install " + " ".join(map(self.quote, words))

    def move(self, move: Move, *, archs: bool = False) -> list[str]:
        c, changed, have = move.candidate, set(move.changed), self.situation.have
        lines = []
        if "python" in changed:
            changed |= {"torch", "cuda", "compiler"} if self.conda else {"torch"}
            lines += new_environment(c.python.version)
        # Left to itself, conda brings the newest gcc that nvcc takes, which torch may not.
        if "cuda" in changed and "compiler" not in have and not self.windows:
            changed.add("compiler")
        new_torch = bool(changed & {"torch", "torch_cuda"})
        if new_torch:
            lines += self._torch(c, absent="python" in changed)
        lines += self._tools(c, changed)
        if archs and self.situation.knows_gpu and c.toolkit:
            arch_list = ";".join(self.problem.toolchain(c).arch_list)
            lines += [self.export("TORCH_CUDA_ARCH_LIST", arch_list)]
        if not lines:
            return []
        major = parse(c.build.cuda).major
        if "cuda" in changed and not new_torch and "torch_cuda" not in have:
            lines += [f"# torch must be a build for CUDA {major} too. If it is not:"]
            lines += _muted(self._torch(c))
        elif new_torch and c.toolkit and "cuda" not in {*changed, *have}:
            lines += [f"# nvcc must be of CUDA {major} too. If it is not:"]
            lines += _muted(self._tools(c, {"cuda"}))
        return [*lines, comment(f"Solved for {self._solved_for(c, {*changed, *have})}.")]

    def _solved_for(self, c: Candidate, parts: set[Part]) -> str:
        """Name the parts that are known or were chosen. The rest only show that it can be."""
        torch = f"torch {c.build.version}" if "torch" in parts else "torch"
        words = {
            f"Python {c.python.version}": "python" in parts,
            f"{torch} for CUDA {c.build.cuda}": parts & {"torch", "torch_cuda"},
            f"nvcc {version_of('cuda', c)}": c.toolkit and "cuda" in parts,
            str(c.compiler): c.compiler and parts & {"compiler", "cuda"},
        }
        gpus = map(self.problem.gpu, self.problem.sms if self.situation.knows_gpu else ())
        return ", ".join([*(text for text, shown in words.items() if shown), *gpus])

    def resolve(self, move: Move, *, patched: bool = False) -> list[str]:
        """Return commands that patch and build the repo anew, with the user's versions."""
        situation, c = self.situation, move.candidate
        root = situation.project.root if situation.project else "."
        kept: dict[Part, str] = {}
        for part in ("torch", "python", "cuda"):
            if part in situation.have and part not in move.changed and version_of(part, c):
                kept[part] = version_of(part, c)
        if "cuda" in kept and "torch_cuda" in situation.have:
            kept["cuda"] = c.build.cuda
        while kept and not self._solvable(kept):
            kept.popitem()
        words = ["envsolve", "resolve", root]
        for sm in self.problem.sms if situation.knows_gpu else ():
            words += ["--gpu", f"sm_{sm}"]
        words += ["--platform", "win-64"] if self.windows else []
        for name, version in kept.items():
            words += [f"--{name}", version]
        files = list(dict.fromkeys(h.file for h in situation.breaking(c) if h.remedy == "patch"))
        what = ", ".join(files[:3]) + (" and more" if files[3:] else "")
        does = f"patches {what or 'the sources'}, and builds" if files or patched else "builds"
        return [
            comment(f"envsolve {does} in an environment of its own:"),
            " ".join(map(self.quote, words)),
            f"envsolve install {self.quote(root)}",
        ]

    def _solvable(self, kept: Mapping[Part, str]) -> bool:
        request = replace(Request(), **{name: f"=={version}" for name, version in kept.items()})
        bare = replace(self.problem.target, toolkits=(), pythons=())
        return Search(Problem(self.problem.project, bare, request, self.problem.kb)).exists()

    def _recipe(self, c: Candidate, parts: Set[Part] = frozenset()) -> Recipe:
        """Return the recipe of a conda environment with its torch, and only these tools."""
        tools = c.toolkit if "cuda" in parts else None, c.compiler if "compiler" in parts else None
        bare = Candidate(c.build, PythonChoice(c.python.version), *tools)
        return recipe_for(self.problem, bare, Packages(), ())

    def _torch(self, c: Candidate, *, absent: bool = False) -> Iterator[str]:
        recipe, version = self._recipe(c), c.build.version
        if c.build.origin == "conda-forge":
            yield self.conda_line("install", recipe.channels, recipe.conda)
        elif recipe.torch:
            # pip takes any build of a release for the one that is required without a label.
            absent = absent or any(python.torch is None for python in self.problem.target.pythons)
            same = self.situation.have.get("torch", version) == version
            if same and "+" not in recipe.torch[0] and not absent:
                yield "python -m pip uninstall -y torch"
            index = ["--extra-index-url", recipe.torch_index] if recipe.torch_index else []
            yield self.pip([*recipe.torch, *index])
        pins = pins_for(self.problem, c)
        if limits := [name + pins[name] for name in ("numpy", "setuptools") if name in pins]:
            yield self.pip(limits)

    def _tools(self, c: Candidate, parts: Set[Part]) -> Iterator[str]:
        """Install the toolkit, the compiler or both, and point the build at them."""
        recipe, without = self._recipe(c, parts), self._recipe(c).conda
        prefix = "$CONDA_PREFIX" if self.conda else "$HOME/cuda-tools"
        platform = self.problem.target.platform
        if specs := [s for s in (*recipe.conda, *recipe.conda_libraries) if s not in without]:
            action = "install" if self.conda else f'create -p "{prefix}"'
            yield self.conda_line(action, recipe.channels, specs)
        if recipe.toolkit:
            yield self.pip(recipe.toolkit)
        if recipe.system_cuda:
            yield self.export("CUDA_HOME", recipe.system_cuda)
        elif c.toolkit and "cuda" in parts:
            toolkit = Toolkit(c.toolkit.version, c.toolkit.origin)
            folders = self.problem.kb.layout(toolkit, platform, c.python.version, recipe.conda)
            in_site = folders.home.partition("site-packages")[2]
            home = _SITE + in_site if in_site else f"{prefix}/{folders.home}".rstrip("/")
            yield self._set("CUDA_HOME", home)
            if folders.root:
                yield self._set("CPATH", f"{home}/{folders.root}/{folders.include[0]}")
            if in_site and not self.windows:
                major = parse(toolkit.version).major
                yield f'ln -sf libcudart.so.{major} "$CUDA_HOME/lib/libcudart.so"'
        if recipe.system_cxx:
            yield from map(self.export, ("CC", "CXX"), (recipe.system_cc, recipe.system_cxx))
        elif c.compiler and "compiler" in parts and self.windows:
            yield from self._msvc(c.compiler)
        elif c.compiler and "compiler" in parts:
            for name, path in zip(("CC", "CXX"), conda_compilers(platform), strict=True):
                yield self._set(name, f"{prefix}/{path}")

    def _msvc(self, compiler: CompilerChoice) -> Iterator[str]:
        release, toolset = compiler.release, "14" + minor(compiler.version).removeprefix("19")
        if not compiler.installed:
            yield comment(
                f"In the Visual Studio Installer, add {release.component} "
                f"({compiler}, {release.studio})."
            )
        yield comment(
            f"Build in a cmd.exe that has run `vcvars64.bat -vcvars_ver={toolset}` "
            f"(in VC\\Auxiliary\\Build of {release.studio}) and `set DISTUTILS_USE_SDK=1`."
        )

    def conda_line(self, action: str, channels: Iterable[str], specs: Iterable[str]) -> str:
        options = [f"-c {self.quote(channel)}" for channel in channels]
        return " ".join(["conda", action, *options, *map(self.quote, specs)])

    def _set(self, name: str, expanded: str) -> str:
        """Set a variable to our own text, whose `$` the shell is to expand."""
        return for_platform(f'export {name}="{expanded}"', self.problem.target.platform)
