"""Keeping Python from the network and from other programs."""

import contextlib
import errno
import os
import re
import shutil
import socket
import subprocess
import sys
import traceback
from typing import Any, Callable, List, Set

from .patching import replace

# The libraries whose programs only ask about the machine, or build into envsolve's own folders.
_TRUSTED = re.compile(
    r"[/\\](torch[/\\]utils[/\\]cpp_extension|ctypes[/\\]util|platform|_?msvc\w*|uuid)\.py$"
)
_SKIPS_GUARD = re.compile(r"-[a-zA-Z]*[IES]")
_OTHER_STARTS = ("execv", "execve", "posix_spawn", "posix_spawnp", "spawnv", "spawnve", "startfile")


def _refuse(*args: Any, **named: Any) -> Any:
    raise PermissionError(errno.EPERM, os.strerror(errno.EPERM))


def refuse_network() -> None:
    """But for the ports that this process listens on: Windows makes a socket pair so."""
    own: Set[int] = set()

    def listen(call: Callable[..., Any], handle: socket.socket, *args: Any) -> None:
        name = handle.getsockname()
        if isinstance(name, tuple):
            if name[0] not in ("127.0.0.1", "::1"):
                _refuse()
            own.add(name[1])
        call(handle, *args)

    def connect(call: Callable[..., Any], handle: socket.socket, address: Any) -> Any:
        local = isinstance(address, tuple) and address[0] in ("127.0.0.1", "::1", "localhost")
        return call(handle, address) if local and address[1] in own else _refuse()

    def look_up(call: Callable[..., Any], host: Any, *args: Any, **named: Any) -> Any:
        if host not in (None, "", "localhost", "127.0.0.1", "::1"):
            raise socket.gaierror(socket.EAI_NONAME, "envsolve keeps the network out of reach")
        return call(host, *args, **named)

    replace(socket.socket, "listen", listen)
    for name in ("connect", "connect_ex"):
        replace(socket.socket, name, connect)
    replace(socket.socket, "sendto", _refuse)
    for name in ("getaddrinfo", "gethostbyname", "gethostbyname_ex", "gethostbyaddr"):
        replace(socket, name, look_up)


class Programs:
    """Only this Python may start, which loads the guard in its turn."""

    def __init__(self, withheld: List[str]) -> None:
        self._withheld = withheld
        self._guard = os.environ["PYTHONPATH"].split(os.pathsep)[0]

    def refuse(self) -> None:
        setattr(subprocess, "_USE_POSIX_SPAWN", False)  # noqa: B010
        replace(subprocess.Popen, "_execute_child", self._start)
        replace(os, "system", self._system)
        for name in (*_OTHER_STARTS, "killpg"):
            replace(os, name, _refuse)
        replace(os, "kill", lambda call, pid, n: call(pid, n) if pid == os.getpid() else _refuse())

    def _system(self, call: Callable[..., Any], command: str) -> int:
        self._withheld.append(str(command))
        return 1

    def _start(self, call: Callable[..., Any], process: Any, words: Any, *rest: Any) -> Any:
        executable, preexec, close, passed, folder, env, *more = rest
        listed = list(map(os.fsdecode, words)) if isinstance(words, (list, tuple)) else [words]
        if _is_python(listed) and not executable:
            env = dict(os.environ if env is None else env)
            path = filter(None, (self._guard, env.get("PYTHONPATH")))
            env["PYTHONPATH"] = os.pathsep.join(path)
        elif not (_only_asks(listed) or _is_trusted()):
            self._withheld.append(" ".join(map(str, listed)))
            _refuse()
        return call(process, words, executable, preexec, close, passed, folder, env, *more)


def _is_python(words: List[Any]) -> bool:
    with contextlib.suppress(OSError, TypeError):
        if os.path.samefile(shutil.which(words[0]) or words[0], sys.executable):
            return not any(map(_SKIPS_GUARD.match, words[1:3]))
    return False


def _only_asks(words: List[Any]) -> bool:
    return words[1:] in (["--version"], ["version"], ["-V"]) and words[0] in ("git", "nvcc")


def _is_trusted() -> bool:
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe()))
    return any(map(_TRUSTED.search, files))
