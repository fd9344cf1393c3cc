#!/usr/bin/env python3
"""Times the emulator beside Oclgrind on the same algorithms, with every check on. It needs `oclgrind-kernel`.

Each side's time is that of the full size less that of the smallest, which takes out compiling and starting.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
import urllib.request
from dataclasses import dataclass
from pathlib import Path

PRELUDES = {
    "cuda": """#define KERNEL __global__
#define GLOBAL
#define SHARED __shared__
#define BARRIER __syncthreads()
#define LOCAL(axis) (axis ? threadIdx.y : threadIdx.x)
#define INDEX(axis) (axis ? blockIdx.y * blockDim.y + threadIdx.y : blockIdx.x * blockDim.x + threadIdx.x)
""",
    "opencl": """#define KERNEL kernel
#define GLOBAL global
#define SHARED local
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE)
#define LOCAL(axis) get_local_id(axis)
#define INDEX(axis) get_global_id(axis)
""",
}
SOURCE = """
KERNEL void add(GLOBAL const float *a, GLOBAL const float *b, GLOBAL float *c, int n) {
    int i = INDEX(0);
    if (i < n) c[i] = a[i] + b[i];
}
KERNEL void product(GLOBAL const float *a, GLOBAL const float *b, GLOBAL float *c, int n) {
    SHARED float as[16][16], bs[16][16];
    int x = LOCAL(0), y = LOCAL(1), column = INDEX(0), row = INDEX(1);
    float sum = 0;
    for (int tile = 0; tile < n; tile += 16) {
        as[y][x] = a[row * n + tile + x];
        bs[y][x] = b[(tile + y) * n + column];
        BARRIER;
        for (int k = 0; k < 16; ++k) sum += as[y][k] * bs[k][x];
        BARRIER;
    }
    c[row * n + column] = sum;
}
"""


@dataclass
class Work:
    kernel: str
    n: int

    @property
    def threads(self) -> tuple[int, int]:
        return (self.n, 1) if self.kernel == "add" else (self.n, self.n)

    @property
    def block(self) -> tuple[int, int]:
        return (256, 1) if self.kernel == "add" else (16, 16)

    @property
    def elements(self) -> int:
        return self.threads[0] * self.threads[1]

    def smallest(self) -> "Work":
        return Work(self.kernel, self.block[0])


def time_emulator(url: str, work: Work) -> float:
    grid = [threads // block for threads, block in zip(work.threads, work.block, strict=True)]
    steps = [
        *({"op": "alloc", "name": name, "space": "device", "dtype": "f32", "len": work.elements} for name in "abc"),
        {"op": "alloc", "name": "h", "space": "host", "dtype": "f32", "len": work.elements},
        {"op": "write", "to": "h", "fill": 2},
        *({"op": "copy", "to": name, "from": "h"} for name in "ab"),
        {"op": "launch", "kernel": work.kernel, "grid": grid, "block": work.block, "args": [*"abc", work.n]},
        {"op": "copy", "to": "h", "from": "c"},
        {"op": "read", "from": "h", "len": 1},
    ]
    body = json.dumps({"source": PRELUDES["cuda"] + SOURCE, "steps": steps}).encode()
    start = time.perf_counter()
    with urllib.request.urlopen(f"{url}/scenarios?predict=true", body) as reply:
        report = json.load(reply)
    seconds = time.perf_counter() - start
    expected = 4 if work.kernel == "add" else 4 * work.n
    assert (report["checked"], report["findings"], report["steps"][-1]["values"]) == ("all", [], [expected]), report
    return seconds


def time_oclgrind(work: Work) -> float:
    size = 4 * work.elements
    lines = ["source.cl", work.kernel, *(f"{x} {y} 1" for x, y in (work.threads, work.block))]
    lines += [f"<size={size} fill=2>"] * 2 + [f"<size={size} noinit>", f"<size=4> {work.n}"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "source.cl").write_text(PRELUDES["opencl"] + SOURCE)
        Path(folder, "run.sim").write_text("\n".join(lines) + "\n")
        command = ["oclgrind-kernel", "--data-races", "--uninitialized", "--num-threads", "1", "run.sim"]
        start = time.perf_counter()
        result = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True)
        seconds = time.perf_counter() - start
    assert not result.stderr, result.stderr
    return seconds


def net_emulator_time(url: str, work: Work, repeats: int) -> float:
    return statistics.mean(time_emulator(url, work) - time_emulator(url, work.smallest()) for _ in range(repeats))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="a release server with --allow-kernel-source")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    # The second size of each has about ten times the work.
    for kernel, size, larger in [("product", 128, 272), ("add", 1 << 20, 10 << 20)]:
        work = Work(kernel, size)
        # The server keeps what this compiles.
        time_emulator(options.url, work)
        ours, theirs, ours_larger = [], [], []
        # In turns, so that other load on the machine falls on both.
        for _ in range(options.rounds):
            ours.append(net_emulator_time(options.url, work, 40))
            theirs.append(time_oclgrind(work) - time_oclgrind(work.smallest()))
            ours_larger.append(net_emulator_time(options.url, Work(kernel, larger), 4))
        our, their, our_larger = map(statistics.mean, (ours, theirs, ours_larger))
        print(f"{kernel} {size}: {our * 1e3:.1f} ms, Oclgrind {their:.1f} s, {their / our:.0f}x")
        print(f"{kernel} {larger}: {our_larger * 1e3:.0f} ms", flush=True)


if __name__ == "__main__":
    main()
