"""The commands that run a build. `diagnose` prints them too."""

from collections.abc import Sequence

from envsolve.model.plan.builds import Install

# Like `python SCRIPT`, but setuptools comes first, so that a distutils script has its commands.
LAUNCH = (
    "import os, runpy, sys; del sys.path[0], sys.argv[0]; import setuptools; "
    "setuptools._install_setup_requires = lambda attrs: None; "  # as under pip: no downloads
    "sys.path.insert(0, os.path.dirname(sys.argv[0])); "
    "runpy.run_path(sys.argv[0], run_name='__main__')"
)
PIP_INSTALL = ("pip", "install", "--no-deps", "--no-index", "--ignore-requires-python")


def pip_build(install: Install, pep_660: bool = True) -> list[str]:
    """The folder's path goes right after these words."""
    words = [*PIP_INSTALL[:2], "--verbose", "--no-build-isolation", *PIP_INSTALL[2:]]
    words += ["--use-pep517"]
    words += [f"--config-settings=--build-option={option}" for option in install.options]
    if install.editable:
        # As `setup.py develop` did: the whole folder is importable, not just its packages.
        if pep_660:
            words.append("--config-settings=editable_mode=compat")
        words.append("--editable")
    return words


def setup_arguments(install: Install, wheels: str, copies: str = "") -> list[str]:
    """The words after a script's name.

    An editable build puts its packages in `copies`, as `package_dir` may rename a folder.

    `install` and `develop` are not used: old setuptools would download the requirements, and new
    setuptools hands `develop` to pip, which knows no script but setup.py.
    """
    if install.inplace or install.editable:
        words = []
        if install.editable:
            words.append("egg_info")
            if copies:
                words += ["build_py", "--build-lib", copies]
        words += ["build_ext", "--inplace"]
    else:
        words = ["bdist_wheel", "--dist-dir", wheels]
    return [*words, *install.options]


def cmake_configure(source: str, options: Sequence[str], python: str, prefix: str) -> list[str]:
    """Run in the build folder. The compilers and architectures come from the environment."""
    words = ["cmake", source, "-DCMAKE_BUILD_TYPE=Release"]
    words += [option for option in options if option != "install"]
    words += [f"-D{name}_EXECUTABLE={python}" for name in ("PYTHON", "Python", "Python3")]
    return [*words, f"-DCMAKE_INSTALL_PREFIX={prefix}", "--no-warn-unused-cli"]
