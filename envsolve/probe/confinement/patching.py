"""Putting a function in the place of a module's own."""

import functools
import sys
import types
from typing import Any, Callable, Dict


class _Replacement:
    """Like a built-in function, and unlike Python's, it does not become a method in a class."""

    def __init__(self, original: Any, handler: Callable[..., Any]) -> None:
        functools.update_wrapper(self, original, updated=())
        self._call = functools.partial(handler, original)

    def __call__(*args: Any, **named: Any) -> Any:
        return args[0]._call(*args[1:], **named)

    def __reduce__(self) -> str:
        return str(vars(self)["__name__"])


def replace(holder: object, name: str, handler: Callable[..., Any]) -> None:
    """`handler` gets the original, then the arguments. An absent name is passed over."""
    original = getattr(holder, name, None)
    if original is None or holder is None:
        return
    if isinstance(holder, type) or isinstance(original, types.FunctionType):

        def method(*args: Any, **named: Any) -> Any:
            return handler(original, *args, **named)

        setattr(holder, name, functools.wraps(original)(method))
    else:
        setattr(holder, name, _Replacement(original, handler))


class AfterImport:
    """Calls each function with its module, once that is imported."""

    def __init__(self, actions: Dict[str, Callable[[types.ModuleType], None]]) -> None:
        self._actions = dict(actions)
        for name in list(filter(sys.modules.get, actions)):
            self._actions.pop(name)(sys.modules[name])
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        """Ask only the finders after this one, since one before it may be what asks."""
        action = self._actions.get(name)
        if action is None:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (each.find_spec(name, path, target) for each in later if hasattr(each, "find_spec"))
        spec: Any = next(filter(None, specs), None)
        run = getattr(spec and spec.loader, "exec_module", None)
        if run and not isinstance(spec.loader, type):

            def run_and_act(module: types.ModuleType) -> None:
                is_it = module.__name__ == name  # cv2 changes its name
                run(module)
                if is_it:
                    action(sys.modules.get(name, module))

            spec.loader.exec_module = run_and_act
        return spec
