"""The commands that run a build. `diagnose` prints them too. Written by envsolve."""

from typing import Any, List, Mapping, Sequence

# Like `python SCRIPT`, but setuptools comes first, so that a distutils script has its commands.
LAUNCH = (
    "import os, runpy, sys; del sys.path[0], sys.argv[0]; import setuptools; "
    "setuptools._install_setup_requires = lambda attrs: None; "  # as under pip: no downloads
    "sys.path.insert(0, os.path.dirname(sys.argv[0])); "
    "runpy.run_path(sys.argv[0], run_name='__main__')"
)
PIP_INSTALL = ("pip", "install", "--no-deps", "--no-index", "--ignore-requires-python")


def pip_build(install: Mapping[str, Any], pep_660: bool = True) -> List[str]:
    """The folder's path goes right after these words."""
    words = [*PIP_INSTALL[:2], "--verbose", "--no-build-isolation", *PIP_INSTALL[2:]]
    words += ["--use-pep517"]
    words += [f"--config-settings=--build-option={option}" for option in install["options"]]
    if install["editable"]:
        # As `setup.py develop` did: the whole folder is importable, not just its packages.
        words += ["--config-settings=editable_mode=compat"] * pep_660 + ["--editable"]
    return words


def setup_arguments(install: Mapping[str, Any], wheels: str, copies: str = "") -> List[str]:
    """The words after a script's name.

    An editable build puts its packages in `copies`, as `package_dir` may rename a folder.

    `install` and `develop` are not used: old setuptools would download the requirements, and new
    setuptools hands `develop` to pip, which knows no script but setup.py.
    """
    if install["inplace"] or install["editable"]:
        words = ["egg_info", *["build_py", "--build-lib", copies] * bool(copies)]
        words = words * install["editable"] + ["build_ext", "--inplace"]
    else:
        words = ["bdist_wheel", "--dist-dir", wheels]
    return [*words, *install["options"]]


def cmake_configure(source: str, options: Sequence[str], python: str, prefix: str) -> List[str]:
    """Run in the build folder. The compilers and architectures come from the environment."""
    words = ["cmake", source, "-DCMAKE_BUILD_TYPE=Release"]
    words += [option for option in options if option != "install"]
    words += [f"-D{name}_EXECUTABLE={python}" for name in ("PYTHON", "Python", "Python3")]
    return [*words, f"-DCMAKE_INSTALL_PREFIX={prefix}", "--no-warn-unused-cli"]
