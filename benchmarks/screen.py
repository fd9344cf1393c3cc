#!/usr/bin/env python3
"""Times kernels and programs as `gpumem exec` checks them on a GPU, beside compute-sanitizer. It needs nvcc and a GPU.

A kernel's time is that of a launch and its wait, as the program sees it: the best of several, and for racecheck one.
gpumem's worst launch is shown too: it compiles the checks, and the first of all also opens the GPU.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import figure

SOURCE = Path(__file__).resolve().parent / "screen.cu"
TOOLS = ("memcheck", "initcheck", "synccheck", "racecheck")
SAMPLES = ("matrixMul", "mergeSort", "convolutionSeparable", "histogram", "scan")
# Short kernels are emulated at first, and move to the GPU after some rounds.
ROUNDS, SMALL_ROUNDS = 60, 9000
SMALL_THREADS = (1 << 12, 1 << 16)
# A tool is stopped after so many seconds on one program, so the sum of the tools' times is a lower bound.
TOOL_SECONDS, STOPPED = 10, 124

Command = tuple[object, ...]


def run(folder: str, *command: object) -> str:
    return subprocess.run(list(map(str, command)), cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def times(output: str) -> dict[str, list[float]]:
    """The worst and the best, by kernel."""
    rows = (line.split() for line in output.splitlines() if not line.startswith("="))
    return {name: list(map(float, figures)) for name, *figures in rows}


def seconds(folder: str, *command: object) -> float:
    """With nothing in the driver's cache, as after a change to the code."""
    start = time.perf_counter()
    environment = {**os.environ, "CUDA_CACHE_DISABLE": "1"}
    ended = subprocess.run(list(map(str, command)), cwd=folder, env=environment, stdout=subprocess.DEVNULL, check=False)
    if ended.returncode != STOPPED:
        ended.check_returncode()
    return time.perf_counter() - start


def beside(ours: float, peers: list[float]) -> list[float]:
    return [ours, peers[0], peers[0] / ours, sum(peers), sum(peers) / ours]


def show(columns: tuple[str, ...], rows: dict[str, list[float]]) -> None:
    print(f"\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    mean = [statistics.geometric_mean(column) for column in zip(*rows.values(), strict=True)]
    for name, row in {**rows, "Geometric mean": mean}.items():
        print(f"| {name} | {' | '.join(map(figure, row))} |", flush=True)


def build(folder: str, checked: Command, name: str, *arguments: object) -> None:
    run(folder, "nvcc", "-arch=native", "-lineinfo", *arguments, "-o", f"{name}-plain")
    run(folder, *checked, "nvcc", *arguments, "-o", name)


def kernels(folder: str, checked: Command, tools: list[str], words: int) -> dict[str, list[float]]:
    plain = times(run(folder, "./kernels-plain", words, ROUNDS))
    ours = times(run(folder, *checked, "./kernels", words, ROUNDS))
    peers = [
        times(run(folder, "compute-sanitizer", "--tool", it, "./kernels-plain", words, 1 if it == "racecheck" else 3))
        for it in tools
    ]
    return {
        name: [plain[name][1], worst, *beside(best, [peer[name][1] for peer in peers])]
        for name, (worst, best) in ours.items()
    }


def small_launch(folder: str, checked: Command, threads: int) -> list[float]:
    commands = (("./kernels-plain",), (*checked, "./kernels"), ("compute-sanitizer", "./kernels-plain"))
    return [1e3 * times(run(folder, *command, threads, SMALL_ROUNDS, "add"))["add"][1] for command in commands]


def programs(folder: str, checked: Command, tools: list[str], checkout: Path) -> dict[str, list[float]]:
    def build_sample(name: str) -> None:
        sources = [*checkout.glob(f"Samples/*/{name}/*.cu"), *checkout.glob(f"Samples/*/{name}/*.cpp")]
        build(folder, checked, name, "-O2", "-I", checkout / "Common", *sources)

    def measure(name: str) -> list[float]:
        plain, sanitizer = f"./{name}-plain", ("timeout", TOOL_SECONDS, "compute-sanitizer", "--tool")
        peers = [seconds(folder, *sanitizer, tool, plain) for tool in tools]
        return [seconds(folder, plain), *beside(seconds(folder, *checked, f"./{name}"), peers)]

    with ThreadPoolExecutor() as pool:
        list(pool.map(build_sample, SAMPLES))
    return {name: measure(name) for name in SAMPLES}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the path of gpumem")
    parser.add_argument("--words", type=int, default=1 << 24, help="in each array: a power of four, from 4,096")
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=TOOLS, help="the first is compared alone too")
    parser.add_argument("--samples", type=Path, help="a checkout of NVIDIA/cuda-samples, to time five of its programs")
    given = parser.parse_args()
    checked = (given.binary.resolve(), "exec", "--")
    compared = ("gpumem", given.tools[0], "Speed-up", "All the tools", "Speed-up")
    with tempfile.TemporaryDirectory() as folder:
        build(folder, checked, "kernels", SOURCE)
        show(("ms", "Plain", "gpumem, worst", *compared), kernels(folder, checked, given.tools, given.words))
        small = {f"Adding, {threads:,} threads": small_launch(folder, checked, threads) for threads in SMALL_THREADS}
        show(("µs", "Plain", "gpumem", "memcheck"), small)
        if given.samples:
            show(("s", "Plain", *compared), programs(folder, checked, given.tools, given.samples.resolve()))


if __name__ == "__main__":
    main()
