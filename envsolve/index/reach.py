"""Whether the places that packages come from answer at all."""

import contextlib
import threading
import time
from collections.abc import Iterable, Mapping

from envsolve.index.http import Client, Refused
from envsolve.model.errors import EnvsolveError

SECONDS = 8


def silent(urls: Iterable[str], pip: Mapping[str, str]) -> list[str]:
    """Return those of `urls` that give no answer in time. No timeout covers a name's lookup."""
    waiting = {url: None for url in urls if url.startswith("http")}
    client = Client(pip, waiting, timeout=SECONDS, retries=0)

    def ask(url: str) -> None:
        with contextlib.suppress(EnvsolveError):
            with contextlib.suppress(Refused), client.get(url, {}):
                pass
            del waiting[url]

    threads = [threading.Thread(target=ask, args=(url,), daemon=True) for url in waiting]
    for thread in threads:
        thread.start()
    end = time.monotonic() + SECONDS
    for thread in threads:
        thread.join(max(0, end - time.monotonic()))
    return list(waiting)
