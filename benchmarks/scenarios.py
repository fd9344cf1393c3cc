#!/usr/bin/env python3
"""A scenario beside compiling and running its exported program, a class's wait, and the model's time over steps."""

import argparse
import itertools
import json
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from harness import Client, gpumem, heading, median_ms, row
from limits import faulting_processes_ms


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
    run = partial(server.raw, "POST", "/scenarios", scenario)
    clean = median_ms(lambda: [run() for _ in range(200)], 1) / 200
    row("A clean scenario, mean of 200 back to back", clean, peer, most=round(15 / peer, 4))
    run = partial(server.raw, "POST", "/scenarios", faulting(0))
    row("A faulting one, mean of 10 back to back", median_ms(lambda: [run() for _ in range(10)], 1) / 10, peer)


def faulting(number: int) -> bytes:
    steps = [
        {"op": "launch", "kernel": "fill", "buffer": "null", "dtype": "i32", "len": 8, "value": number},
        {"op": "sync"},
    ]
    return json.dumps({"steps": steps}).encode()


def whole_class(server: Client) -> None:
    def last_answer_ms(path: str, bodies: list[bytes]) -> float:
        clients = [Client(server.port, server.pid) for _ in bodies]
        with ThreadPoolExecutor(len(bodies)) as pool:
            start = time.perf_counter()
            list(pool.map(lambda client, body: client.raw("POST", path, body), clients, bodies))
            return (time.perf_counter() - start) * 1e3

    heading("Milliseconds until the last of 30 is answered", "Allowed")
    for name in ("global-device-pointer", "async-download-read-too-early"):
        row(f"The experiment `{name}`", last_answer_ms(f"/experiments/{name}/run", [b""] * 30), 1000, most=1)
    faulted = last_answer_ms("/scenarios", list(map(faulting, range(30))))
    row("Different faulting scenarios", faulted, 3000, most=1)
    heading("Milliseconds for 30 faults", "Bare processes")
    row("Four at a time", faulted, faulting_processes_ms(30))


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
    fresh = median_ms(lambda: server.raw("POST", "/scenarios", scenario(next(numbers))), 7)
    row("A new kernel of your own, back to back", fresh, peer)
    row("A cached one, back to back", median_ms(partial(server.raw, "POST", "/scenarios", scenario(0)), 7), peer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", help="the path of gpumem")
    parser.add_argument("--backend", default="cuda", help="with cpu, only the model is timed")
    arguments = parser.parse_args()
    with gpumem(arguments.binary, "--allow-kernel-source", backend=arguments.backend) as server:
        if arguments.backend == "cuda":
            against_nvcc(server)
            own_kernel(server)
            whole_class(server)
        heading("Milliseconds to predict", "50 a thousand steps")
        for steps in (1000, 3000, 10_000):
            predict = partial(server.raw, "POST", "/scenarios?predict=true", long_scenario(steps))
            row(f"{steps:,} steps", median_ms(predict, 11), steps / 20, most=1)


if __name__ == "__main__":
    main()
