"""The HTTP client, with pip's logins and certificates, and files that are read by ranges."""

import functools
import io
import os
import re
import ssl
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import requests
import urllib3
from requests.adapters import HTTPAdapter
from requests.utils import get_auth_from_url

from envsolve.model.errors import EnvsolveError
from envsolve.model.private import redacted

HINT = "Check the network and the index (pip's, or --index-url), then run the command again."
UNCOMPRESSED = {"Accept-Encoding": "identity"}
MAX_READ = 32 << 20  # far above torch's zip directory, the largest part that is read
_READ_AHEAD = 1 << 16
_CONNECT_SECONDS = 15


class Refused(EnvsolveError):
    """The server answered, with an error."""

    def __init__(self, message: str, status: int = 404) -> None:
        super().__init__(message, HINT)
        self.status = status


class NotFound(Refused):
    """The server answered, and has nothing at that address."""


class _SystemTrust(HTTPAdapter):
    """Trusts the system's certificate authorities beside those of requests, as pip does."""

    @functools.cached_property
    def _context(self) -> ssl.SSLContext:
        return ssl.create_default_context()

    def build_connection_pool_key_attributes(self, *arguments: Any, **options: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*arguments, **options)
        if host["scheme"] == "https":
            pool["ssl_context"] = self._context
        return host, pool


class Client:
    """`pip` is pip's configuration. The logins in `indexes` are used beside its own."""

    def __init__(
        self,
        pip: Mapping[str, str],
        indexes: Iterable[str] = (),
        *,
        timeout: float = 60,
        retries: int = 2,
    ) -> None:
        self._indexes = [*indexes, pip.get("index-url", "")]
        self._indexes += pip.get("extra-index-url", "").split()
        self._timeout = min(timeout, _CONNECT_SECONDS), timeout
        self._cert = os.path.expanduser(pip.get("cert", ""))
        self._session = requests.Session()
        transient = (429, 500, 502, 503, 504)
        retry = urllib3.Retry(retries, status_forcelist=transient, backoff_factor=0.3)
        adapter = HTTPAdapter if self._cert else _SystemTrust
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, adapter(max_retries=retry))

    @contextmanager
    def get(self, url: str, headers: Mapping[str, str]) -> Iterator[requests.Response]:
        """Give a response whose body is yet to be read. No error holds credentials."""
        try:
            with self._session.get(
                url,
                headers=headers,
                auth=self._login(url),
                verify=self._cert or True,
                timeout=self._timeout,
                stream=True,
            ) as response:
                if not response.ok:
                    status = response.status_code
                    kind = NotFound if status == 404 else Refused
                    raise kind(f"{shown(url)} answered HTTP {status}", status)
                yield response
        except (OSError, urllib3.exceptions.HTTPError) as error:
            raise EnvsolveError(f"cannot read {shown(url)}: {shown(error)}", HINT) from None

    def _login(self, url: str) -> tuple[str, str] | None:
        """Return the URL's own login or, as pip does, that of the nearest index on its server."""
        known = [
            other
            for other in (url, *self._indexes)
            if _server(other) == _server(url) and any(get_auth_from_url(other))
        ]
        path = urlsplit(url).path
        above = (other for other in known if path.startswith(urlsplit(other).path))
        nearest = max(above, key=lambda other: len(urlsplit(other).path), default=None)
        return get_auth_from_url(nearest or known[0]) if known else None


def blocks(response: requests.Response) -> Iterator[bytes]:
    """Yield a file's bytes as they are. Some servers label a .tar.gz as compressed in transit."""
    return response.raw.stream(1 << 20, decode_content=False)


class RemoteFile(io.RawIOBase):
    """A file on a server, read by HTTP ranges. It starts from the end, as zipfile does."""

    def __init__(self, client: Client, url: str) -> None:
        self._client, self._url = client, url
        self._position = 0
        # Some CDNs refuse the suffix form of a range, so the size comes from a first byte.
        self._fetch(0, 0)
        self._fetch(max(0, self._size - _READ_AHEAD), self._size - 1)

    def _fetch(self, first: int, last: int) -> None:
        headers = {"Range": f"bytes={first}-{last}", **UNCOMPRESSED}
        with self._client.get(self._url, headers) as response:
            given = response.headers.get("Content-Range", "")
            span = re.fullmatch(rf"bytes {first}-{last}/(\d+)", given)
            if response.status_code != 206 or not span:
                raise EnvsolveError(
                    f"the server ignored a range request for {shown(self._url)}",
                    "Torch's wheels add up to tens of gigabytes, so envsolve does not download "
                    "them whole. Name an index that serves ranges with --index-url.",
                )
            self._start, self._block, self._size = first, response.content, int(span[1])

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def read(self, size: int = -1) -> bytes:
        first = self._position
        end = self._size if size < 0 else min(first + size, self._size)
        if end <= first:
            return b""
        if end - first > MAX_READ:
            raise zipfile.BadZipFile("a part of it is implausibly large")
        if first < self._start or end > self._start + len(self._block):
            self._fetch(first, min(max(end, first + _READ_AHEAD), self._size) - 1)
        self._position = end
        return self._block[first - self._start : end - self._start]


def shown(text: object) -> str:
    """Return a URL or an error without credentials, and without queries, which may be signed."""
    return redacted(re.sub(r"\?\S*", "", str(text)))


def _server(url: str) -> list[str]:
    return redacted(url).lower().split("/")[:3]
