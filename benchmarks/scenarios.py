#!/usr/bin/env python3
"""A scenario's answer beside compiling and running its exported program, and the model's time over steps."""

import argparse
import itertools
import json
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from harness import Client, gpumem, heading, median_ms, row


def compile_and_run(program: bytes) -> None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "main.cu").write_bytes(program)
        subprocess.run("nvcc main.cu && ./a.out", shell=True, cwd=folder, check=True, capture_output=True)


def long_scenario(steps: int) -> bytes:
    start = [
        {"op": "alloc", "name": "a", "space": "managed", "dtype": "i32", "len": 1000},
        {"op": "launch", "kernel": "iota", "buffer": "a"},
    ]
    cycle = [
        {"op": "launch", "kernel": "scale", "buffer": "a", "factor": 3, "addend": 1},
        {"op": "sync"},
        {"op": "write", "to": "a+40", "values": [1, 2, 3]},
        {"op": "read", "from": "a", "len": 100},
    ]
    return json.dumps({"steps": (start + cycle * steps)[:steps]}).encode()


def against_nvcc(server: Client) -> None:
    scenario = json.dumps(server.call("GET", "/experiments/global-device-pointer")["fixed"]).encode()
    peer = median_ms(partial(compile_and_run, server.raw("POST", "/scenarios/cuda", scenario)), 3)
    heading("Milliseconds", "nvcc and the program")
    # The pause lets the next spare get ready.
    row("A small scenario", median_ms(partial(server.raw, "POST", "/scenarios", scenario), 5, 1), peer, most=1 / 40)


def own_kernel(server: Client) -> None:
    def scenario(number: int) -> bytes:
        steps = [
            {"op": "alloc", "name": "a", "space": "managed", "dtype": "i32", "len": 8},
            {"op": "launch", "kernel": "store", "block": 8, "args": ["a"]},
            {"op": "sync"},
            {"op": "read", "from": "a"},
        ]
        source = f"__global__ void store(int *a) {{ a[threadIdx.x] = {number}; }}"
        return json.dumps({"source": source, "steps": steps}).encode()

    peer = median_ms(partial(compile_and_run, server.raw("POST", "/scenarios/cuda", scenario(0))), 3)
    numbers = itertools.count(1)
    fresh = median_ms(lambda: server.raw("POST", "/scenarios", scenario(next(numbers))), 5, 1)
    row("A new kernel of your own", fresh, peer, most=1 / 8)
    row("A cached one", median_ms(partial(server.raw, "POST", "/scenarios", scenario(0)), 5, 1), peer, most=0.0333)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", help="the path of gpumem")
    parser.add_argument("--backend", default="cuda", help="with cpu, only the model is timed")
    arguments = parser.parse_args()
    with gpumem(arguments.binary, "--allow-kernel-source", backend=arguments.backend) as server:
        if arguments.backend == "cuda":
            against_nvcc(server)
            own_kernel(server)
        heading("Milliseconds to predict", "50 a thousand steps")
        for steps in (1000, 3000, 10_000):
            predict = partial(server.raw, "POST", "/scenarios?predict=true", long_scenario(steps))
            row(f"{steps:,} steps", median_ms(predict, 11), steps / 20, most=1)


if __name__ == "__main__":
    main()
