#!/usr/bin/env python3
"""Times kernels as `gpumem exec` checks them on a GPU, beside compute-sanitizer. It needs nvcc and a GPU.

Each time is that of a launch and its wait, as the program sees it: the best of several, and for the slow racecheck one.
gpumem's worst launch is shown too: it compiles the checks, and the first of all also opens the GPU.
"""

import argparse
import statistics
import subprocess
import tempfile
from pathlib import Path

from harness import figure

SOURCE = Path(__file__).resolve().parent / "screen.cu"
TOOLS = ("memcheck", "initcheck", "synccheck", "racecheck")
# Short kernels are emulated at first, and move to the GPU after some rounds.
ROUNDS = 60


def run(folder: str, *command: object) -> str:
    return subprocess.run(list(map(str, command)), cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def times(output: str) -> dict[str, list[float]]:
    """The worst and the best, by kernel."""
    rows = (line.split() for line in output.splitlines() if not line.startswith("="))
    return {name: list(map(float, figures)) for name, *figures in rows}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the path of gpumem")
    parser.add_argument("--words", type=int, default=1 << 24, help="in each array: a power of four, from 4,096")
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=TOOLS, help="the first is compared alone too")
    given = parser.parse_args()
    checked = (given.binary.resolve(), "exec", "--")
    with tempfile.TemporaryDirectory() as folder:
        run(folder, "nvcc", "-arch=native", "-lineinfo", SOURCE, "-o", "plain")
        run(folder, *checked, "nvcc", SOURCE, "-o", "checked")
        plain = times(run(folder, "./plain", given.words, ROUNDS))
        ours = times(run(folder, *checked, "./checked", given.words, ROUNDS))
        peers = []
        for tool in given.tools:
            rounds = 1 if tool == "racecheck" else 3
            peers.append(times(run(folder, "compute-sanitizer", "--tool", tool, "./plain", given.words, rounds)))

    columns = ("ms", "Plain", "gpumem, worst", "gpumem", given.tools[0], "Speed-up", "All the tools", "Speed-up")
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    rows = {}
    for name, (worst, best) in ours.items():
        one, together = peers[0][name][1], sum(peer[name][1] for peer in peers)
        rows[name] = [plain[name][1], worst, best, one, one / best, together, together / best]
    rows["Geometric mean"] = [statistics.geometric_mean(column) for column in zip(*rows.values(), strict=True)]
    for name, row in rows.items():
        print(f"| {name} | {' | '.join(map(figure, row))} |")


if __name__ == "__main__":
    main()
