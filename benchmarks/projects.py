#!/usr/bin/env python3
"""Times what `gpumem exec` adds to a project: to its build, to a program's start, and to host code. No GPU is used.

It needs CMake, Ninja, g++ with AddressSanitizer, and a toolkit that CMake finds by itself.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from harness import heading, median_ms, row

HERE = Path(__file__).resolve().parent
SMALL = """__global__ void store(int *p) { *p = 1; }
int main() { int *p; cudaMalloc(&p, 4); store<<<1, 1>>>(p); return cudaFree(p); }
"""


@dataclass
class Bench:
    binary: Path
    nvcc: Path
    folder: Path

    def plain(self, *command: object) -> str:
        environment = {**os.environ, "CUDACXX": str(self.nvcc)}
        words = list(map(str, command))
        return subprocess.run(
            words, cwd=self.folder, env=environment, check=True, capture_output=True, text=True
        ).stdout

    def checked(self, *command: object) -> str:
        return self.plain(self.binary, "exec", f"--nvcc={self.nvcc}", "--", *command)


def build(bench: Bench, project: Path) -> None:
    """A release build from clean, once it is configured."""
    times = []
    for run, folder in ((bench.checked, f"{project.name}-checked"), (bench.plain, f"{project.name}-plain")):
        run("cmake", "-G", "Ninja", "-DCMAKE_BUILD_TYPE=Release", "-S", project, "-B", folder)
        times.append(median_ms(partial(run, "cmake", "--build", folder, "--clean-first"), 3))
    row(project.name, times[0], times[1], most=1.3)


def start(bench: Bench) -> None:
    """The whole life of a program with one launch."""
    (bench.folder / "small.cu").write_text(SMALL)
    bench.checked("nvcc", "small.cu", "-o", "small")
    print(f"\nA checked program: {median_ms(lambda: bench.plain('./small'), 21):.1f} ms")
    print(f"The same, with `gpumem exec` around it: {median_ms(lambda: bench.checked('./small'), 21):.1f} ms")


def host(bench: Bench, level: str) -> None:
    bench.checked("g++", level, HERE / "host.cpp", "-o", "checked")
    bench.plain("g++", level, "-fsanitize=address", HERE / "host.cpp", "-o", "sanitized")
    heading(f"Host code at {level}, ms", "AddressSanitizer")
    rows = []
    for work in bench.plain("./checked").split():
        runs = [[bench.plain(program, work).split() for _ in range(3)] for program in ("./checked", "./sanitized")]
        if runs[0][0][1] != runs[1][0][1]:
            raise RuntimeError(f"{work} gives different results")
        rows.append([statistics.median(float(seconds) * 1e3 for seconds, _ in three) for three in runs])
        row(work, rows[-1][0], rows[-1][1], most=3)
    ours, peer = map(statistics.geometric_mean, zip(*rows, strict=True))
    row("Geometric mean", ours, peer, most=3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the path of gpumem")
    parser.add_argument("--nvcc", type=Path, default=os.environ.get("GPUMEM_NVCC", "/usr/local/cuda/bin/nvcc"))
    parser.add_argument("--projects", type=Path, nargs="*", default=[HERE.parent / "tests/projects/sums"])
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(given.binary.resolve(), given.nvcc.absolute(), Path(folder))
        heading("Build, ms", "Plain")
        for project in given.projects:
            build(bench, project.resolve())
        start(bench)
        for level in ("-O0", "-O2"):
            host(bench, level)


if __name__ == "__main__":
    main()
