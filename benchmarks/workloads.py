#!/usr/bin/env python3
"""Times kernels of many kinds on two builds of gpumem: in a program, in a scenario and as a custom kernel.

No GPU is used. A program times itself. Each of the others is a whole request, less one for a single block, which takes
out compiling and starting a runner. A run that is not wholly checked, or has a finding, shows as a dash.
"""

import argparse
import math
import os
import re
import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from harness import Client, figure, gpumem

SOURCE = (Path(__file__).resolve().parent / "workloads.cu").read_text()
KERNELS = re.findall(r"^KERNEL\((\w+)\)", SOURCE, re.MULTILINE)
BLOCK = 256


def is_clean(report: dict[str, Any]) -> bool:
    return bool(report["checked"] == "all" and not report["findings"])


def timed(server: Client, path: str, **fields: object) -> float:
    start = time.perf_counter()
    report = server.call("POST", path, source=SOURCE, **fields)
    return time.perf_counter() - start if is_clean(report) else math.nan


def program(server: Client, kernel: str, n: int) -> float:
    report = server.call("POST", "/programs", source=SOURCE, args=[kernel, str(n)])
    return float(report["stdout"]) if is_clean(report) else math.nan


def scenario(server: Client, kernel: str, n: int) -> float:
    def once(blocks: int) -> float:
        steps = [
            *({"op": "alloc", "name": name, "space": "device", "dtype": "u32", "len": n} for name in ("in", "out")),
            {"op": "launch", "kernel": "iota", "buffer": "in"},
            {"op": "memset", "to": "out", "value": 0},
            {"op": "launch", "kernel": kernel, "grid": blocks, "block": BLOCK, "args": ["in", "out", blocks * BLOCK]},
            {"op": "sync"},
        ]
        return timed(server, "/scenarios", steps=steps)

    return net(once, n)


def custom(server: Client, kernel: str, n: int) -> float:
    def once(blocks: int) -> float:
        buffers = [server.call("POST", "/buffers", dtype="u32", len=blocks * BLOCK)["id"] for _ in range(2)]
        server.call("POST", "/kernels/iota", buffer=buffers[0], start=0, step=1)
        seconds = timed(
            server, "/kernels/custom", kernel=kernel, grid=blocks, block=BLOCK, args=[*buffers, blocks * BLOCK]
        )
        for buffer in buffers:
            server.call("DELETE", f"/buffers/{buffer}")
        return seconds

    return net(once, n)


def net(once: Callable[[int], float], n: int) -> float:
    # The server keeps what the first compiles. The transpose needs a whole row of tiles.
    once(16)
    return once(n // BLOCK) - once(16)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", help="the path of gpumem")
    parser.add_argument("peer", help="the path of the gpumem to compare it with")
    parser.add_argument("--words", type=int, default=1 << 21, help="in each array: a power of two, from 4,096")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, len(os.sched_getaffinity(0))])
    ways = {way.__name__: way for way in (program, scenario, custom)}
    parser.add_argument("--ways", nargs="+", choices=ways, default=list(ways))
    given = parser.parse_args()
    flags = [
        "--allow-programs",
        "--allow-kernel-source",
        "--scenario-timeout=120",
        "--emulator-instructions=" + "9" * 12,
    ]
    with ExitStack() as stack:
        commands = [[given.peer], *([given.binary, f"--threads={count}"] for count in given.threads)]
        servers = [stack.enter_context(gpumem(*command, *flags, backend="cpu")) for command in commands]
        for name in given.ways:
            columns = "".join(f" {count} thread{'s' * (count > 1)} | Speed-up |" for count in given.threads)
            print(f"\n| Seconds, as a {name} | Peer |{columns}\n{'|---' * (2 * len(servers))}|")
            kernels = KERNELS + (["thrust_sort", "thrust_scan"] if name == "program" else [])
            rows = []
            for kernel in kernels:
                rows.append([ways[name](server, kernel, given.words) for server in servers])
                show(kernel, rows[-1])
            whole = [row for row in rows if all(seconds > 0 for seconds in row)]
            show("Geometric mean", [statistics.geometric_mean(column) for column in zip(*whole, strict=True)])


def show(name: str, times: list[float]) -> None:
    values = [times[0], *(value for ours in times[1:] for value in (ours, times[0] / ours))]
    print(f"| {name} | {' | '.join('-' if math.isnan(value) else figure(value) for value in values)} |", flush=True)


if __name__ == "__main__":
    main()
