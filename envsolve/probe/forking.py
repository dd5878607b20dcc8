"""Makes torch build the extensions of one setup.py side by side.

It is copied into the environment, and is imported only by the builds that setup runs. setuptools'
own --parallel uses threads, which torch's BuildExtension cannot bear, so this uses processes.
"""

import importlib.util
import os
import sys
import traceback
from typing import Any, Dict

_TORCH = "torch.utils.cpp_extension"


def _build(command: Any, number: int) -> None:
    shared, extension = command.build_temp, command.extensions[number]
    command.build_temp = os.path.join(shared, str(number))  # each has a build.ninja of its own
    try:
        with command._filter_build_errors(extension):
            command.build_extension(extension)
    finally:
        command.build_temp = shared


def _side_by_side(command: Any) -> None:
    # A script's own build_extension may run CMake in a shared folder, unless it hands the work on.
    method = type(command).build_extension
    usual = method.__module__.split(".")[0] in ("setuptools", "distutils", "Cython", "torch")
    plain = usual or "build_extension" in method.__code__.co_names
    plain = plain and all(extension.sources for extension in command.extensions)
    names = [extension.name.rpartition(".")[2] for extension in command.extensions]
    linked = {name for extension in command.extensions for name in extension.libraries}
    if len(names) < 2 or not plain or linked.intersection(names):
        return super(sys.modules[_TORCH].BuildExtension, command)._build_extensions_serial()  # type: ignore[no-any-return]
    children: Dict[str, int] = {}
    for number, extension in enumerate(command.extensions):
        sys.stdout.flush()
        sys.stderr.flush()
        children[f"{number} {extension.name}"] = child = os.fork()
        if child == 0:
            code = 1
            try:
                _build(command, number)
                code = 0
            except BaseException:
                traceback.print_exc()
            finally:
                sys.stdout.flush()
                sys.stderr.flush()
                os._exit(code)
    failed = [name.partition(" ")[2] for name, pid in children.items() if os.waitpid(pid, 0)[1]]
    if failed:
        raise RuntimeError(f"Error compiling objects for extension {', '.join(failed)}")
    return None


class _TorchFinder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != _TORCH:
            return None
        sys.meta_path.remove(self)
        spec: Any = importlib.util.find_spec(name)
        if spec is None:
            return None
        run = spec.loader.exec_module

        def run_and_change(module: Any) -> None:
            run(module)
            if hasattr(module, "BuildExtension"):
                module.BuildExtension._build_extensions_serial = _side_by_side

        spec.loader.exec_module = run_and_change
        return spec


def install() -> None:
    if not any(isinstance(finder, _TorchFinder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _TorchFinder())
