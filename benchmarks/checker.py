#!/usr/bin/env python3
"""Checks whole programs with two builds of gpumem, and compares their time and memory. No GPU is used.

Each figure is taken by the checked program itself, so it leaves out building, and needs nothing of either binary. A
launch is emulated before it returns, so a stopwatch around it gives the kernel's time. Runs on one thread go side by
side, `--jobs` at a time. A run on all cores has the machine to itself. One not wholly checked shows as a dash.
"""

import argparse
import json
import math
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from harness import figure

ARRAYS, GROWTH = (Path(__file__).resolve().parent / name for name in ("arrays.cu", "growth.cu"))
MIB = 1 << 20
# As variables, which older releases read too.
LIMITS = {"GPUMEM_EMULATOR_INSTRUCTIONS": str(10**12), "GPUMEM_SCENARIO_TIMEOUT": "600"}
# `k<<<grid, ...>>>(...)` becomes `k<<<Stopwatch() = grid, ...>>>(...)`, whose temporary lives until the launch returns.
STOPWATCH = """#include <cstdio>
#include <ctime>
static struct KernelTime {
    double seconds;
    ~KernelTime() { printf("\\n%g\\n", seconds); }
} kernel_time;
struct Stopwatch {
    static double now() {
        timespec time;
        clock_gettime(CLOCK_MONOTONIC, &time);
        return time.tv_sec + time.tv_nsec * 1e-9;
    }
    dim3 operator=(dim3 grid) { return kernel_time.seconds -= now(), grid; }
    ~Stopwatch() { kernel_time.seconds += now(); }
};
#line 1
"""


@dataclass(frozen=True)
class Run:
    source: Path
    args: tuple[object, ...] = ()
    # None for the peer, which may have no such flag.
    threads: int | None = 1

    def on_peer(self) -> "Run":
        return Run(self.source, self.args, None)


@dataclass(frozen=True)
class Figures:
    """The last line that a program prints."""

    seconds: float = math.nan
    peak_bytes: float = math.nan
    own_bytes: float = math.nan


@dataclass
class Bench:
    binary: Path
    peer: Path
    nvcc: Path
    programs: Path | None
    jobs: int
    cores: int
    mebibytes: int
    count: int
    memory: str
    folder: Path

    def output(self, run: Run) -> str | None:
        ours = run.threads is not None
        command = [self.binary if ours else self.peer, "run", run.source, "--predict", "--json", "--backend=cpu"]
        command += [f"--nvcc={self.nvcc}", *([f"--threads={run.threads}"] if ours else []), "--", *map(str, run.args)]
        environment = {**os.environ, **LIMITS, "GPUMEM_PROGRAM_MEMORY": self.memory}
        done = subprocess.run(list(map(str, command)), cwd=self.folder, env=environment, capture_output=True, text=True)
        report = json.loads(done.stdout or "{}")
        if (report.get("checked"), report.get("exit_code"), report.get("findings")) == ("all", 0, []):
            return str(report["stdout"])
        why = report.get("findings") or report.get("notes") or report or done.stderr
        print(f"{'gpumem' if ours else 'The peer'} on {run.source.name} {run.args}: {why}", file=sys.stderr)
        return None

    def figures(self, run: Run) -> Figures:
        output = self.output(run)
        return Figures(*map(float, output.splitlines()[-1].split())) if output else Figures()

    def measure(self, runs: Iterable[Run]) -> dict[Run, Figures]:
        # The peer's go first, since they take longest.
        unique = sorted(dict.fromkeys(runs), key=lambda run: run.threads or 0)
        narrow = [run for run in unique if run.threads in (None, 1)]
        with ThreadPoolExecutor(self.jobs) as pool:
            results = dict(zip(narrow, pool.map(self.figures, narrow), strict=True))
        return results | {run: self.figures(run) for run in unique if run not in results}

    def pairs(self, runs: list[Run]) -> list[tuple[Figures, Figures]]:
        results = self.measure(runs + [run.on_peer() for run in runs])
        return [(results[run], results[run.on_peer()]) for run in runs]

    def triples(self, runs: list[Run]) -> list[list[float]]:
        """Seconds of the peer, of one thread, and of all cores."""
        ways = [[run.on_peer(), run, Run(run.source, run.args, self.cores)] for run in runs]
        results = self.measure(run for three in ways for run in three)
        return [[results[run].seconds for run in three] for three in ways]


def heading(*columns: str) -> None:
    print(f"\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")


def row(name: str, *values: float) -> None:
    print(f"| {name} | {' | '.join('-' if math.isnan(value) else figure(value) for value in values)} |", flush=True)


def kernels(bench: Bench) -> None:
    """The time in all launches of each program in --programs."""
    sources = sorted(bench.programs.glob("*.cu")) if bench.programs else []
    if not sources:
        sys.exit("`kernels` needs --programs, a folder with .cu files")
    for source in sources:
        (bench.folder / source.name).write_text(STOPWATCH + source.read_text().replace("<<<", "<<<Stopwatch() = "))
    times = bench.triples([Run(bench.folder / source.name) for source in sources])
    heading("Seconds in kernels", "Peer", "1 thread", "Speed-up", f"{bench.cores} threads", "Speed-up")
    for source, (peer, one, many) in zip(sources, times, strict=True):
        row(source.stem, peer, one, peer / one, many, peer / many)
    peer, one, many = map(statistics.geometric_mean, zip(*times, strict=True))
    row("Geometric mean", peer, one, peer / one, many, peer / many)


def add(bench: Bench) -> None:
    """Warp instructions a second. Each warp runs every instruction of the kernel's PTX once."""
    command: list[str | Path] = [bench.nvcc, "-ptx", "-arch=compute_75", ARRAYS, "-o", bench.folder / "arrays.ptx"]
    subprocess.run(command, check=True)
    body = (bench.folder / "arrays.ptx").read_text().split(".entry add(")[1].split("}")[0]
    instructions, floats = len(re.findall(r"^\s*[a-z@].*;", body, re.MULTILINE)), bench.mebibytes * MIB // 4
    [times] = bench.triples([Run(ARRAYS, ("add", "device", bench.mebibytes))])
    heading("Million warp instructions a second", "Peer", "1 thread", f"{bench.cores} threads")
    row(f"Adding {floats:,} floats, {instructions} a warp", *(instructions * floats / 32e6 / time for time in times))


def launches(bench: Bench) -> None:
    """One launch of 32 threads, and the wait for it."""
    sizes = dict.fromkeys((1, bench.mebibytes))
    cases = [(kind, size) for kind in ("device", "unwritten", "managed", "pinned") for size in sizes]
    results = bench.pairs([Run(ARRAYS, ("launch", *case)) for case in cases])
    heading("Microseconds for a small launch", "Peer", "gpumem")
    for (kind, size), (ours, peer) in zip(cases, results, strict=True):
        row(f"{kind}, {size} MiB", peer.seconds * 1e6, ours.seconds * 1e6)


def memory(bench: Bench) -> None:
    """The peak while three arrays are added."""
    kinds = ("device", "managed", "pinned")
    results = bench.pairs([Run(ARRAYS, ("add", kind, bench.mebibytes)) for kind in kinds])
    heading("Peak memory", "MiB in arrays", "Peer, times that", "gpumem, times that")
    for kind, (ours, peer) in zip(kinds, results, strict=True):
        row(kind, ours.own_bytes / MIB, peer.peak_bytes / peer.own_bytes, ours.peak_bytes / ours.own_bytes)


def host(bench: Bench) -> None:
    """Host code that fills an array and verifies it."""
    kinds = ("malloc", "vector", "managed", "pinned")
    results = bench.pairs([Run(ARRAYS, ("host", kind, bench.mebibytes)) for kind in kinds])
    heading(f"Host code on {bench.mebibytes} MiB", "Peer, ms", "gpumem, ms", "Speed-up", "Peer, MiB", "gpumem, MiB")
    for kind, (ours, peer) in zip(kinds, results, strict=True):
        times = peer.seconds * 1e3, ours.seconds * 1e3, peer.seconds / ours.seconds
        row(kind, *times, peer.peak_bytes / MIB, ours.peak_bytes / MIB)


def growth(bench: Bench) -> None:
    """Loops at --count and ten times that. The peer runs only the first, since it may be quadratic."""
    patterns, count = (bench.output(Run(GROWTH)) or "").split(), bench.count
    few, many = ([Run(GROWTH, (pattern, times * count)) for pattern in patterns] for times in (1, 10))
    results = bench.measure(many + few + [run.on_peer() for run in few])
    columns = (f"Peer, {count:,}", f"gpumem, {count:,}", f"gpumem, {10 * count:,}", "Growth")
    tables: dict[str, Callable[[Figures], float]] = {
        "CPU seconds": lambda figures: figures.seconds,
        "Peak MiB": lambda figures: figures.peak_bytes / MIB,
    }
    for title, value in tables.items():
        heading(title, *columns)
        for pattern, small, large in zip(patterns, few, many, strict=True):
            peer, first, second = (value(results[run]) for run in (small.on_peer(), small, large))
            row(pattern, peer, first, second, second / first)


PARTS = {part.__name__: part for part in (kernels, add, launches, memory, host, growth)}


def main() -> None:
    epilog = "parts:\n" + "\n".join(f"  {name:10}{part.__doc__}" for name, part in PARTS.items())
    parser = argparse.ArgumentParser(description=__doc__, epilog=epilog, formatter_class=argparse.RawTextHelpFormatter)
    cores = len(os.sched_getaffinity(0))
    parser.add_argument("binary", type=Path, help="the path of gpumem")
    parser.add_argument("peer", type=Path, help="the path of the gpumem to compare it with")
    parser.add_argument("--parts", nargs="+", choices=PARTS, help="default: all, but kernels only with --programs")
    parser.add_argument("--programs", type=Path, help="a folder of correct programs that launch with <<<>>>")
    parser.add_argument("--nvcc", default=os.environ.get("GPUMEM_NVCC", "nvcc"))
    parser.add_argument("--cores", type=int, default=cores, help="threads for the runs on all cores")
    parser.add_argument("--jobs", type=int, default=max(1, cores * 3 // 4), help="runs at once on one thread each")
    parser.add_argument("--mebibytes", type=int, default=64, help="in each large array")
    parser.add_argument("--count", type=int, default=10_000, help="iterations of the smaller loops")
    parser.add_argument("--memory", default="8GiB", help="the limit for each run")
    given = parser.parse_args()
    nvcc = Path(shutil.which(given.nvcc) or "/usr/local/cuda/bin/nvcc").absolute()
    paths = given.binary.resolve(), given.peer.resolve(), nvcc, given.programs
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(*paths, given.jobs, given.cores, given.mebibytes, given.count, given.memory, Path(folder))
        for name in given.parts or [name for name in PARTS if given.programs or name != "kernels"]:
            PARTS[name](bench)


if __name__ == "__main__":
    main()
