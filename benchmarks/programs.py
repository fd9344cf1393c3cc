#!/usr/bin/env python3
"""A whole program's answer beside nvcc and compute-sanitizer, and checked host code beside its plain time."""

import argparse
import itertools
import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from harness import Client, figure, gpumem, median_ms

SMALL = """#include <cstdio>
__global__ void scale(int *a, int factor) { a[threadIdx.x] *= factor; }
int main() {
    int values[256], *a;
    for (int i = 0; i < 256; i++) values[i] = i;
    cudaMalloc(&a, sizeof(values));
    cudaMemcpy(a, values, sizeof(values), cudaMemcpyHostToDevice);
    scale<<<1, 256>>>(a, FACTOR);
    cudaMemcpy(values, a, sizeof(values), cudaMemcpyDeviceToHost);
    printf("%d\\n", values[1]);
    cudaFree(a);
}
"""
HOST_CODE = """#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <vector>
const int N = 100000;
long array() {
    int *a = (int *)malloc(N * sizeof(int));
    long sum = 0;
    for (int round = 0; round < 50; round++) {
        for (int i = 0; i < N; i++) a[i] = i ^ round;
        for (int i = 0; i < N; i++) sum += a[i];
    }
    free(a);
    return sum;
}
long vector() {
    long sum = 0;
    for (int round = 0; round < 10; round++) {
        std::vector<int> v;
        for (int i = 0; i < N; i++) v.push_back(i ^ round);
        for (int value : v) sum += value;
    }
    return sum;
}
long map() {
    std::map<int, int> m;
    long sum = 0;
    for (int i = 0; i < N / 2; i++) m[i * 7919 % N] = i;
    for (auto &entry : m) sum += entry.second;
    return sum;
}
int main(int, char **argv) {
    // With no call of CUDA's, a program counts as only partly checked.
    cudaFree(nullptr);
    std::string work = argv[1];
    printf("%ld\\n", work == "array" ? array() : work == "vector" ? vector() : work == "map" ? map() : 0);
}
"""
HOST_WORK = {"array": "A loop over an array", "vector": "std::vector", "map": "std::map"}
SANITIZER_TOOLS = ("memcheck", "racecheck", "initcheck", "synccheck")

factors = itertools.count(2)


def heading(title: str, peer: str) -> None:
    print(f"\n| {title} | gpumem | {peer} | Ratio |\n|---|---|---|---|")


def row(name: str, ours: float, peer: float) -> None:
    print(f"| {name} | {figure(ours)} | {figure(peer)} | {ours / peer:.3f} |", flush=True)


def run(folder: Path, *command: str) -> str:
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def build(nvcc: str, folder: Path, source: str, *options: str) -> None:
    (folder / "main.cu").write_text(source)
    # pip's toolkit keeps its libraries where nvcc does not look.
    run(folder, nvcc, "main.cu", f"-L{Path(nvcc).resolve().parent.parent / 'lib'}", *options)


def answer(server: Client, source: str, stdout: str, *args: str) -> None:
    report = server.call("POST", "/programs", source=source, args=args)
    assert (report["checked"], report["findings"], report["stdout"]) == ("all", [], stdout), report


def answer_small(server: Client, factor: int | None = None) -> None:
    """With no factor, the program is one that the server has not seen."""
    factor = factor or next(factors)
    answer(server, SMALL.replace("FACTOR", str(factor)), f"{factor}\n")


def against_nvcc(server: Client, nvcc: str, folder: Path, rounds: int) -> None:
    plain = partial(build, nvcc, folder, SMALL.replace("FACTOR", "1"))
    # This also brings the toolkit's files into memory, for both sides.
    answer_small(server, 1)
    peer = median_ms(plain, rounds)
    heading("Milliseconds, with no GPU", "nvcc's build")
    row("A small new program", median_ms(partial(answer_small, server), rounds), peer)
    row("The same one again", median_ms(partial(answer_small, server, 1), 11), peer)


def host_code(server: Client, nvcc: str, folder: Path, rounds: int) -> None:
    def both_ms(work: str) -> tuple[float, float]:
        plain = partial(run, folder, "./a.out", work)
        return median_ms(partial(answer, server, HOST_CODE, plain(), work), rounds), median_ms(plain, 5)

    build(nvcc, folder, HOST_CODE, "-Xcompiler", "-O0")
    # The server keeps what this compiles.
    answer(server, HOST_CODE, "0\n", "nothing")
    our_start, plain_start = both_ms("nothing")
    heading("Milliseconds of host code, less the start", "Plain -O0")
    for work, name in HOST_WORK.items():
        ours, plain = both_ms(work)
        row(name, ours - our_start, plain - plain_start)


def against_sanitizer(server: Client, nvcc: str, folder: Path, rounds: int) -> None:
    sanitizer = shutil.which("compute-sanitizer", path=Path(nvcc).parent) or "compute-sanitizer"

    def build_and_sanitize() -> None:
        build(nvcc, folder, SMALL.replace("FACTOR", "1"), "-lineinfo", "-arch=native")
        for tool in SANITIZER_TOOLS:
            run(folder, sanitizer, "--error-exitcode=1", f"--tool={tool}", "./a.out")

    heading("Milliseconds, on the GPU", "nvcc and compute-sanitizer's four tools")
    row("A small new program", median_ms(partial(answer_small, server), rounds), median_ms(build_and_sanitize, 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", help="the path of gpumem")
    parser.add_argument("--nvcc", default=shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc")
    parser.add_argument("--backend", default="cuda", help="with cpu, compute-sanitizer is left out")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    nvcc = str(Path(shutil.which(arguments.nvcc) or arguments.nvcc).absolute())
    start = partial(gpumem, arguments.binary, "--allow-programs", f"--nvcc={nvcc}")
    with tempfile.TemporaryDirectory() as folder:
        with start(backend="cpu") as server:
            against_nvcc(server, nvcc, Path(folder), arguments.rounds)
            host_code(server, nvcc, Path(folder), arguments.rounds)
        if arguments.backend == "cuda":
            with start(backend="cuda") as server:
                against_sanitizer(server, nvcc, Path(folder), arguments.rounds)


if __name__ == "__main__":
    main()
