"""Holds NumPy arrays on a gpumem server, and launches kernels on them."""

import io
import json
import os
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.client import HTTPException, HTTPResponse
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .errors import Error, Json, KernelError

JSON = "application/json"
NPY = "application/x-npy"

Shape = int | Sequence[int]
# The pieces of a request, in order.
Body = Sequence[bytes | memoryview]


@dataclass(frozen=True)
class Buffer:
    """An array that the server holds."""

    client: "Client" = field(repr=False)
    id: str
    dtype: str
    shape: tuple[int, ...]
    kind: str

    def read(self) -> NDArray[Any]:
        with self.client._open("GET", f"/buffers/{self.id}/data", accept=NPY) as reply:
            try:
                # A reply has a file's descriptor, but must be read as a stream.
                return np.asarray(np.lib.format.read_array(_Stream(reply)))
            except ValueError as short:
                raise Error(f"{self.id} was written or deleted while it was read, or the server has gone") from short

    def write(self, array: ArrayLike) -> None:
        """Replaces every value. The dtype and the length must be the buffer's."""
        self.client._send("PUT", f"/buffers/{self.id}/data", _npy(np.asarray(array)), NPY)

    def stats(self) -> Json:
        """`min`, `max`, `sum`, `mean` and `nan_count`, without moving the data."""
        return self.client.request("GET", f"/buffers/{self.id}/stats")

    def delete(self) -> None:
        self.client._held.discard(self)
        self.client.request("DELETE", f"/buffers/{self.id}")


class Client:
    """A server's buffers and kernels. Used in `with`, it deletes its buffers at the end.

    `url` and `token` default to `GPUMEM_URL` and `GPUMEM_TOKEN`, and `url` then to `http://localhost:8080`.
    """

    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        self.url = (url or os.environ.get("GPUMEM_URL") or "http://localhost:8080").rstrip("/")
        if urllib.parse.urlsplit(self.url).scheme not in ("http", "https"):
            raise Error(f"{self.url!r} is not a server's URL, such as http://localhost:8080")
        self._token = (token or os.environ.get("GPUMEM_TOKEN", "")).strip()
        # The standard library's own refusal would quote it.
        if not (self._token.isascii() and self._token.isprintable()):
            raise Error("a token is one line of printable ASCII")
        self._held: set[Buffer] = set()
        # As with the command, proxy variables are not read: they would send the token for localhost elsewhere.
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Deletes the buffers that this client made."""
        for buffer in list(self._held):
            try:
                buffer.delete()
            except Error as error:
                if error.problem.get("status") != 404:
                    raise

    def upload(self, array: ArrayLike, kind: str = "device") -> Buffer:
        """`kind` is `device`, `managed`, `pinned` or `heap`."""
        values = np.asarray(array)
        # A `.npy` header has no name for bfloat16.
        query = {"kind": kind} | ({"dtype": "bf16"} if values.dtype.name == "bfloat16" else {})
        return self._hold(self._send("POST", f"/buffers?{urllib.parse.urlencode(query)}", _npy(values), NPY))

    def zeros(self, shape: Shape, dtype: DTypeLike, kind: str = "device") -> Buffer:
        fields = {"shape": np.atleast_1d(shape), "dtype": np.dtype(dtype).name, "kind": kind}
        return self._hold(self.request("POST", "/buffers", fields))

    def copy(self, source: Buffer, target: Buffer, *, convert: bool = False) -> Json:
        """With `convert`, their dtypes may differ."""
        return self.request("POST", "/copies", {"from": source, "to": target, "convert": convert})

    def kernel(self, name: str, buffer: Buffer, **fields: object) -> Json:
        """Runs one of the server's kernels, as in `kernel("scale", a, factor=20)`."""
        return self.request("POST", f"/kernels/{urllib.parse.quote(name, safe='')}", {"buffer": buffer, **fields})

    def launch(
        self, source: str, kernel: str, *, grid: Shape = 1, block: Shape, args: Sequence[object], **fields: object
    ) -> Json:
        """Checks and runs a kernel of your own. If its results were not kept, it raises `KernelError`.

        `fields` are those of `POST /kernels/custom`, such as `shared_bytes` and `repeat`.
        """
        launch = {"source": source, "kernel": kernel, "grid": grid, "block": block, "args": args}
        report = self.request("POST", "/kernels/custom", launch | fields)
        if not report["applied"]:
            raise KernelError("\n".join([*map(_describe, report["findings"]), *report["notes"]]), report)
        return report

    def request(self, method: str, path: str, fields: Json | None = None) -> Json:
        """Any route of the API that speaks JSON. Buffers and NumPy's values may stand in `fields`."""
        return self._send(method, path, [] if fields is None else [json.dumps(fields, default=_plain).encode()], JSON)

    def _hold(self, reply: Json) -> Buffer:
        buffer = Buffer(self, reply["id"], reply["dtype"], tuple(reply["shape"]), reply["kind"])
        self._held.add(buffer)
        return buffer

    def _send(self, method: str, path: str, body: Body, media_type: str) -> Json:
        with self._open(method, path, body, media_type) as reply:
            return dict(json.loads(reply.read() or "{}"))

    @contextmanager
    def _open(
        self, method: str, path: str, body: Body = (), media_type: str = JSON, accept: str = JSON
    ) -> Iterator[HTTPResponse]:
        headers = {"Accept": accept}
        if body:
            headers |= {"Content-Type": media_type, "Content-Length": str(sum(map(len, body)))}
        request = urllib.request.Request(self.url + path, body or None, headers, method=method)  # type: ignore[arg-type]
        if self._token:
            request.add_unredirected_header("Authorization", f"Bearer {self._token}")
        try:
            with self._opener.open(request) as reply:
                yield reply
        except urllib.error.HTTPError as refused:
            with refused:
                if refused.headers.get_content_type() == "application/problem+json":
                    problem = json.load(refused)
                    raise Error(problem["detail"], problem) from None
            raise Error(f"{self.url} answered {refused.code} {refused.reason}, and not as gpumem does") from None
        except (OSError, HTTPException) as error:
            raise Error(f"{self.url} did not answer: {getattr(error, 'reason', error)}") from error


class _Stream:
    def __init__(self, reply: HTTPResponse) -> None:
        self.read = reply.read


def _npy(values: NDArray[Any]) -> Body:
    """As a `.npy` file. Its values are copied only if they do not lie in order."""
    if values.dtype.hasobject:
        raise Error("an array of Python objects cannot be sent; give it a numeric dtype with `astype`")
    values, header = np.ascontiguousarray(values), io.BytesIO()
    np.lib.format.write_array_header_1_0(header, np.lib.format.header_data_from_array_1_0(values))
    return [header.getvalue(), values.reshape(-1).view(np.uint8).data]


def _plain(value: object) -> object:
    if isinstance(value, Buffer):
        return value.id
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} cannot be sent; pass a Buffer, a number or a list")


def _describe(finding: Json) -> str:
    place = f"line {finding['line']}: " if finding.get("line") else ""
    return f"{place}{finding['message']} {finding['fix']}"
