"""A mend as lines to paste, into bash or, for Windows, PowerShell. Prose goes into comments."""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from envsolve.diagnosis.repair import Repair, Situation, version_of
from envsolve.kb.schema.diagnosis import Part
from envsolve.output import windows
from envsolve.output.linux import MACHINES
from envsolve.request import Request
from envsolve.solver import recipe
from envsolve.solver.search import Search
from envsolve.solver.space import Candidate, Problem
from envsolve.versions import minor, parse

_EXPORT = re.compile(r'^export (\w+)="?([^"\n]*)"?$', re.MULTILINE)


def comment(text: str) -> str:
    return "# " + " ".join(text.split())


def for_platform(lines: str, platform: str) -> str:
    """Advice is written for bash; in PowerShell only variables differ."""
    if platform != "win-64":
        return lines
    return _EXPORT.sub(r'$env:\1 = "\2"', lines).replace("$CONDA_PREFIX", "$env:CONDA_PREFIX")


def one_of(ways: Iterable[list[str]]) -> str:
    """Only the first way with commands stays live, or pasting the fix would take them all."""
    lines: list[str] = []
    for way in filter(None, ways):
        acts = any(not line.startswith("#") for line in lines)
        lines += ["# Or:"] if lines else []
        lines += _muted(way) if acts else way
    return "\n".join(lines)


def _muted(lines: Iterable[str]) -> list[str]:
    return [line if line.startswith("#") else f"#   {line}" for line in lines]


class Commands:
    """`conda` says whether the active environment is conda's; if not, tools go beside it."""

    def __init__(self, situation: Situation, *, conda: bool = True) -> None:
        self.situation = situation
        self.p = situation.problem
        self.windows = self.p.target.platform == "win-64"
        self.conda = conda

    def quote(self, word: str) -> str:
        if not self.windows:
            return shlex.quote(word)
        return word if re.fullmatch(r"[\w.=+:/\\-]+", word, re.ASCII) else windows.quote(word)

    def export(self, name: str, value: str) -> str:
        if self.windows:
            return f"$env:{name} = {windows.quote(value)}"
        return f"export {name}={self.quote(value)}"

    def pip(self, words: Iterable[str]) -> str:
        return "python -m pip install " + " ".join(map(self.quote, words))

    def mend(self, mend: Repair, *, archs: bool = False) -> list[str]:
        c, changed, have = mend.candidate, set(mend.changed), self.situation.have
        lines = []
        if "python" in changed:
            changed |= {"torch", "cuda", "compiler"} if self.conda else {"torch"}
            name = "py" + c.python.version.replace(".", "")
            lines += [f"conda create -n {name} -c conda-forge python={c.python.version} pip"]
            lines += [f"conda activate {name}"]
        # Left to itself, conda brings the newest gcc that nvcc takes, which torch may not.
        if "cuda" in changed and "compiler" not in have and not self.windows:
            changed.add("compiler")
        new_torch = bool(changed & {"torch", "torch_cuda"})
        lines += self._torch(c) if new_torch else ()
        if not self.conda and self._needs_conda(c, changed):
            lines += [f'conda create -p "{self._prefix}"']
        lines += self._toolkit(c) if "cuda" in changed else ()
        lines += self._compiler(c) if "compiler" in changed else ()
        if archs and self.situation.knows_gpu and c.toolkit:
            lines += [self.export("TORCH_CUDA_ARCH_LIST", ";".join(self.p.toolchain(c).arch_list))]
        if not lines:
            return []
        major = parse(c.build.cuda).major
        if "cuda" in changed and not new_torch and "torch_cuda" not in have:
            lines += [f"# torch must be a build for CUDA {major} too. If it is not:"]
            lines += _muted(self._torch(c))
        elif new_torch and c.toolkit and "cuda" not in {*changed, *have}:
            lines += [f"# nvcc must be of CUDA {major} too. If it is not:"]
            lines += _muted(self._toolkit(c))
        return [*lines, comment(f"Solved for {self._solved_for(c, {*changed, *have})}.")]

    def _solved_for(self, c: Candidate, parts: set[Part]) -> str:
        """What is known or was chosen; the rest of the candidate only shows that it can be."""
        torch = f"torch {c.build.version}" if "torch" in parts else "torch"
        words = {
            f"Python {c.python.version}": "python" in parts,
            f"{torch} for CUDA {c.build.cuda}": parts & {"torch", "torch_cuda"},
            f"nvcc {version_of('cuda', c)}": c.toolkit and "cuda" in parts,
            str(c.compiler): c.compiler and parts & {"compiler", "cuda"},
        }
        gpus = map(self.p.gpu, self.p.sms if self.situation.knows_gpu else ())
        return ", ".join([*(text for text, shown in words.items() if shown), *gpus])

    def resolve(self, mend: Repair, *, patched: bool = False) -> list[str]:
        """Commands that patch and build the repo in a new environment, with the user's versions."""
        situation, c = self.situation, mend.candidate
        root = situation.project.root if situation.project else "."
        wanted: dict[Part, str] = {
            part: version
            for part in ("torch", "python", "cuda")
            if part in situation.have and part not in mend.changed
            if (version := version_of(part, c))
        }
        if "cuda" in wanted and "torch_cuda" in situation.have:
            wanted["cuda"] = c.build.cuda
        while wanted and not self._solvable(wanted):
            wanted.popitem()
        words = ["envsolve", "resolve", root]
        for sm in self.p.sms if situation.knows_gpu else ():
            words += ["--gpu", f"sm_{sm}"]
        words += ["--platform", "win-64"] if self.windows else []
        words += [word for name, version in wanted.items() for word in (f"--{name}", version)]
        files = list(dict.fromkeys(h.file for h in situation.biting(c) if h.remedy == "patch"))
        what = ", ".join(files[:3]) + (" and more" if files[3:] else "")
        does = f"patches {what or 'the sources'}, and builds" if files or patched else "builds"
        return [
            comment(f"envsolve {does} in an environment of its own:"),
            " ".join(map(self.quote, words)),
            f"envsolve install {self.quote(root)}",
        ]

    @staticmethod
    def _needs_conda(c: Candidate, changed: set[Part]) -> bool:
        route, compiler = c.toolkit and c.toolkit.route, c.compiler
        new_gcc = compiler and compiler.release.name == "gcc" and not compiler.installed
        return bool("cuda" in changed and route and route.channel) or bool(
            "compiler" in changed and new_gcc
        )

    def _solvable(self, wanted: Mapping[Part, str]) -> bool:
        request = replace(Request(), **{name: f"=={version}" for name, version in wanted.items()})
        bare = replace(self.p.target, toolkits=(), pythons=())
        return Search(Problem(self.p.project, bare, request, self.p.kb)).exists()

    def _torch(self, c: Candidate) -> Iterator[str]:
        build, variant = c.build, "cu" + c.build.cuda.replace(".", "")
        pins = recipe.merged(recipe.pins_for(self.p, c), conda=False)
        family = {name: self.p.family_version(name, c) for name in self.p.family}
        if build.origin == "conda-forge":
            specs = [f"pytorch={build.version}=cuda{variant[2:]}*", *family]
            yield self._conda_install(["conda-forge"], specs)
        elif build.origin != "system":
            local = f"+{variant}" if build.origin == "pytorch" and build.local else ""
            words = [f"torch=={build.version}{local}", *(f"{n}=={v}" for n, v in family.items())]
            if build.origin == "pytorch":
                words += ["--extra-index-url", f"https://download.pytorch.org/whl/{variant}"]
            # pip takes any build of a release for the one that is asked for without a label.
            absent = any(python.torch is None for python in self.p.target.pythons)
            same = self.situation.have.get("torch", build.version) == build.version
            if same and not local and not absent:
                yield "python -m pip uninstall -y torch"
            yield self.pip(words)
        if limits := [name + pins[name] for name in ("numpy", "setuptools") if name in pins]:
            yield self.pip(limits)

    def _toolkit(self, c: Candidate) -> Iterator[str]:
        if c.toolkit is None:
            return
        route = c.toolkit.route
        if c.toolkit.installed:
            yield self.export("CUDA_HOME", c.toolkit.installed.home)
        elif route and route.channel:
            channels = list(dict.fromkeys((route.channel, "conda-forge")))
            yield self._conda_install(channels, [*route.packages, *route.libraries])
            yield from self._conda_toolkit(route.channel, route.packages[0])
        elif route:
            packages = [*route.packages, *(() if c.build.library_headers else route.libraries)]
            yield self.pip(packages)
            site = "$(python -c 'import site; print(site.getsitepackages()[-1])')"
            major = parse(route.cuda).major
            yield self._set("CUDA_HOME", f"{site}/nvidia/cu{major}")
            if not self.windows:
                yield f'ln -sf libcudart.so.{major} "$CUDA_HOME/lib/libcudart.so"'

    def _conda_toolkit(self, channel: str, package: str) -> Iterator[str]:
        """Each family of packages lays the toolkit out in its own way."""
        if package.startswith("cudatoolkit-dev"):
            yield self._set("CUDA_HOME", f"{self._prefix}/pkgs/cuda-toolkit")
        elif channel != "conda-forge":
            yield self._set("CUDA_HOME", self._prefix)
        elif self.windows:
            yield self._set("CUDA_HOME", f"{self._prefix}/Library")
        else:
            target = f"{self._prefix}/targets/{MACHINES[self.p.target.platform][1]}"
            yield self._set("CUDA_HOME", self._prefix)
            yield self._set("CPATH", f"{target}/include")

    def _compiler(self, c: Candidate) -> Iterator[str]:
        compiler = c.compiler
        if compiler is None:
            return
        if compiler.release.name == "msvc":
            release = compiler.release
            if not compiler.installed:
                yield comment(
                    f"In the Visual Studio Installer, add {release.component} "
                    f"({compiler}, {release.studio})."
                )
            toolset = "14" + minor(compiler.version).removeprefix("19")
            yield comment(
                f"Build in a cmd.exe that has run `vcvars64.bat -vcvars_ver={toolset}` "
                f"(in VC\\Auxiliary\\Build of {release.studio}) and `set DISTUTILS_USE_SDK=1`."
            )
        elif compiler.installed:
            yield self.export("CC", compiler.installed.cc)
            yield self.export("CXX", compiler.installed.cxx)
        else:
            platform = self.p.target.platform
            specs = [f"gxx_{platform}={compiler.version}", f"sysroot_{platform}<={recipe.SYSROOT}"]
            yield self._conda_install(["conda-forge"], specs)
            programs = f"{self._prefix}/bin/{MACHINES[platform][0]}-conda-linux-gnu"
            yield self._set("CC", f"{programs}-gcc")
            yield self._set("CXX", f"{programs}-g++")

    @property
    def _prefix(self) -> str:
        return "$CONDA_PREFIX" if self.conda else "$HOME/cuda-tools"

    def _conda_install(self, channels: list[str], specs: list[str]) -> str:
        words = [*(word for channel in channels for word in ("-c", channel)), *specs]
        where = "" if self.conda else f'-p "{self._prefix}" '
        return f"conda install {where}" + " ".join(map(self.quote, words))

    def _set(self, name: str, expanded: str) -> str:
        """Set a variable to our own text, whose `$` the shell is to expand."""
        return for_platform(f'export {name}="{expanded}"', self.p.target.platform)
