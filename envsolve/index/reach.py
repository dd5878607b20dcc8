"""Whether the places that packages come from answer, found out in seconds."""

import concurrent.futures
import contextlib
import functools
import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from typing import TypeVar

from envsolve.index.downloads import local_path
from envsolve.index.http import HINT, UNCOMPRESSED, Client, Refused, shown
from envsolve.model import events
from envsolve.model.errors import EnvsolveError

SECONDS = 8
SILENT = "it does not answer"
T = TypeVar("T")


class Lacking(EnvsolveError):
    """A listing was read, and what is wanted is not in it."""

    def __init__(self, message: str, *, has_others: bool = False) -> None:
        super().__init__(message)
        self.has_others = has_others


def reason(error: EnvsolveError) -> str:
    """Word a failure for a plan, which others may get: with no address, as it may be a mirror's."""
    if isinstance(error, Lacking):
        return str(error)
    events.detail(str(error))
    return f"it answers HTTP {error.status}" if isinstance(error, Refused) else SILENT


def impatient(pip: Mapping[str, str], urls: Iterable[str] = ()) -> Client:
    return Client(pip, urls, timeout=SECONDS, retries=0)


def in_time(ask: Callable[[], T], place: str) -> T:
    """Return the answer, or raise. No timeout covers a name's lookup, or a trickle of bytes."""
    try:
        return _started(ask).result(3 * SECONDS)
    except concurrent.futures.TimeoutError:
        raise EnvsolveError(f"{shown(place)} does not answer", HINT) from None


def begin_file(url: str, client: Client) -> None:
    """Raise unless a download begins. A listing and its files are often on different hosts."""
    if not local_path(url):
        with client.get(url, UNCOMPRESSED) as response:
            response.raw.read(1)


def silent(urls: Iterable[str], pip: Mapping[str, str], *, patient: bool = False) -> list[str]:
    """Return those of `urls` that give no answer in time. A refusal is an answer."""
    remote = list(dict.fromkeys(url for url in urls if url.startswith("http")))
    seconds = 3 * SECONDS if patient else SECONDS
    client = Client(pip, remote, timeout=seconds, retries=0)

    def ask(url: str) -> None:
        with contextlib.suppress(Refused), client.get(url, {}):
            pass

    asked = {url: _started(functools.partial(ask, url)) for url in remote}
    answered = concurrent.futures.wait(asked.values(), seconds).done
    return [url for url, one in asked.items() if one not in answered or one.exception()]


def _started(ask: Callable[[], T]) -> Future[T]:
    """Unlike a pool's thread, this one does not keep Python from ending."""
    answer: Future[T] = Future()

    def run() -> None:
        try:
            answer.set_result(ask())
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return answer
