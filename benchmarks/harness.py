"""What the benchmarks share: a server to measure, and a table of figures held against their targets."""

import http.client
import json
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


class Client:
    def __init__(self, port: int, pid: int) -> None:
        self.port, self.pid = port, pid
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=300)

    def raw(self, method: str, path: str, body: bytes | None = None, content_type: str = "application/json") -> bytes:
        self.connection.request(method, path, body, {"Content-Type": content_type})
        response = self.connection.getresponse()
        data = response.read()
        if response.status >= 400:
            raise RuntimeError(f"{method} {path}: {data[:500]!r}")
        return data

    def call(self, method: str, path: str, **fields: object) -> dict[str, Any]:
        reply = self.raw(method, path, json.dumps(fields).encode() if method in ("POST", "PUT") else None)
        return dict(json.loads(reply or "{}"))


@contextmanager
def serve(*command: str) -> Iterator[Client]:
    """Runs a server that logs `listening on http://127.0.0.1:PORT`. Its log goes to a file, as in production."""
    with tempfile.NamedTemporaryFile() as log, subprocess.Popen(command, stderr=log) as process:
        try:
            while not (found := re.search(r"listening on http://127.0.0.1:(\d+)", Path(log.name).read_text())):
                if process.poll() is not None:
                    raise RuntimeError(Path(log.name).read_text())
                time.sleep(0.02)
            yield Client(int(found[1]), process.pid)
        finally:
            process.terminate()


@contextmanager
def gpumem(binary: str, *flags: str, backend: str = "cuda") -> Iterator[Client]:
    with serve(binary, "--listen=127.0.0.1:0", f"--backend={backend}", "--header-timeout=600", *flags) as client:
        yield client


def median_ms(work: Callable[[], object], rounds: int, pause: float = 0) -> float:
    times = []
    for _ in range(rounds):
        time.sleep(pause)
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def heading(title: str, peer: str = "Peer") -> None:
    print(f"\n| {title} | gpumem | {peer} | Ratio | Target | |\n|---|---|---|---|---|---|")


def row(name: str, ours: float, peer: float, least: float | None = None, most: float | None = None) -> None:
    """Prints one comparison. The target is on ours / peer."""
    ratio = ours / peer
    target = " and ".join(f"{sign} {bound}" for sign, bound in (("≥", least), ("≤", most)) if bound is not None)
    held = (least is None or ratio >= least) and (most is None or ratio <= most)
    verdict = "" if not target else "met" if held else "MISSED"
    print(f"| {name} | {figure(ours)} | {figure(peer)} | {ratio:.3f} | {target} | {verdict} |", flush=True)


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"
