#!/usr/bin/env python3
"""Request rate, latency, transfers and JSON, beside benchmarks/baseline.py. It needs wrk and nvcc on the PATH.

With --backend cpu it times what needs no GPU, and `scale` beside NumPy.
"""

import argparse
import json
import os
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy
from harness import Client, gpumem, heading, median_ms, row, serve
from limits import cpu_nanoseconds, driver_microseconds, print_busy_threads

GIB = 1 << 30
BASELINE = [sys.executable, str(Path(__file__).with_name("baseline.py"))]
REPORT = """done = function(summary, latency)
  io.write(string.format("RESULT %f %d %d %d", summary.requests / summary.duration * 1e6, latency:percentile(50),
    latency:percentile(99), summary.errors.status))
end"""


def load(server: Client, connections: int, seconds: int, scale: bool = True) -> tuple[float, float, float]:
    """Requests a second, and the median and 99th percentile in µs. With no `scale`, of a route that does nothing."""
    body = {"buffer": server.call("POST", "/buffers", dtype="f32", data=list(range(100)))["id"], "factor": -1}
    with tempfile.NamedTemporaryFile("w") as script:
        script.write(REPORT + (f'\nwrk.method = "POST"\nwrk.body = [[{json.dumps(body)}]]' if scale else ""))
        script.flush()
        url = f"http://127.0.0.1:{server.port}/{'kernels/scale' if scale else 'health/live'}"
        command = ["wrk", f"-t{min(connections, 4)}", f"-c{connections}", f"-d{seconds}s", "-s", script.name, url]
        rate, median, tail, errors = map(float, subprocess.check_output(command, text=True).split("RESULT")[1].split())
    if errors:
        raise RuntimeError(f"{errors:.0f} requests failed")
    return rate, median, tail


def transfer(port: int, method: str, path: str, size: int, piece: memoryview) -> float:
    """GB/s of one upload or download, through `piece` over and over."""
    sent = f"content-type: application/octet-stream\r\ncontent-length: {size}\r\n" if method == "PUT" else ""
    start = time.perf_counter()
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(f"{method} {path} HTTP/1.1\r\nhost: localhost\r\n{sent}\r\n".encode())
        for _ in range(size // len(piece) if sent else 0):
            connection.sendall(piece)
        head, _, body = connection.recv(65536).partition(b"\r\n\r\n")
        if b" 200 " not in head:
            raise RuntimeError(body)
        left = 0 if sent else size - len(body)
        while left > 0:
            left -= connection.recv_into(piece[: 2 << 20]) or sys.exit("the download was cut short")
    return size / (time.perf_counter() - start) / 1e9


def memory_mib(server: Client, field: str) -> float:
    return int(re.findall(rf"{field}:\s+(\d+)", Path(f"/proc/{server.pid}/status").read_text())[0]) / 1024


def interleaved(ours: Callable[[], float], peer: Callable[[], float], rounds: int) -> tuple[float, float]:
    pairs = [(ours(), peer()) for _ in range(rounds)]
    return statistics.median(pair[0] for pair in pairs), statistics.median(pair[1] for pair in pairs)


def transfers(server: Client, on_gpu: bool) -> None:
    piece = memoryview(bytearray(os.urandom(64 << 20)))
    resting = memory_mib(server, "VmRSS")

    def new_buffer(size: int) -> str:
        return f"/buffers/{server.call('POST', '/buffers', dtype='u8', len=size)['id']}/data"

    path = new_buffer(GIB)
    heading("1 GiB, GB/s", "Bare socket")
    with serve(*BASELINE, "--bare") as bare:
        for name, method, least in (("Upload", "PUT", 0.8), ("Download", "GET", 0.85)):
            ours = partial(transfer, server.port, method, path, GIB, piece)
            peer = partial(transfer, bare.port, method, f"/{GIB}", GIB, piece)
            row(name, *interleaved(ours, peer, 7), least)
        print_busy_threads("a download", server.pid, ours)
        print_busy_threads("the bare socket's", bare.pid, peer)
    heading("While streaming", "Limit")
    if on_gpu:
        row("Resident growth after 1 GiB, MiB", memory_mib(server, "VmHWM") - resting, 128, most=1)
        large = new_buffer(10 * GIB)
        for method in ("PUT", "GET"):
            transfer(server.port, method, large, 10 * GIB, piece)
        row("Resident growth after 10 GiB, MiB", memory_mib(server, "VmHWM") - resting, 128, most=1)
    with ThreadPoolExecutor() as pool:
        small = pool.submit(load, server, 4, 3)
        while not small.done():
            transfer(server.port, "PUT", path, GIB, piece)
    row("Others' 99th percentile, µs", small.result()[2], 2000, most=1)


def against_python(server: Client, python: Client) -> None:
    load(python, 1, 1)
    heading("`scale` on 100 values", "Python")
    rates = interleaved(lambda: load(server, 64, 2)[0], lambda: load(python, 64, 1)[0], 3)
    row("Requests a second, 64 connections", *rates, least=12)
    row("Median µs, 1 connection", load(server, 1, 2)[1], load(python, 1, 2)[1], most=0.75)
    print_busy_threads("64 connections' requests", server.pid, partial(load, server, 64, 1))
    queueing, waiting, reading = driver_microseconds()
    print(f"\nThe driver alone, µs a launch: {queueing:.2f} to queue, {waiting:.2f} to wait, {reading:.2f} to read")
    heading("Timed launches a second", "The driver alone")
    row("From one thread", rates[0], 1e6 / (queueing + waiting + reading))

    values = numpy.random.default_rng(1).standard_normal(1_000_000, dtype=numpy.float32)
    body = json.dumps({"dtype": "f32", "data": values.tolist()}).encode()
    times = []
    for client in (server, python):
        path = f"/buffers/{json.loads(client.raw('POST', '/buffers', body))['id']}?limit=1000000"
        requests = (partial(client.raw, "POST", "/buffers", body), partial(client.raw, "GET", path))
        times.append([median_ms(request, 5) for request in requests])
    heading("A million f32 as JSON, ms", "Python")
    for name, ours, peer in zip(("In", "Out"), *times, strict=True):
        row(name, ours, peer, most=1 / 5)


def against_numpy(server: Client) -> None:
    values = numpy.random.default_rng(1).standard_normal(64 << 20, dtype=numpy.float32)
    buffer = json.loads(server.raw("POST", "/buffers?dtype=f32", values.tobytes(), "application/octet-stream"))["id"]
    ours = partial(median_ms, partial(server.call, "POST", "/kernels/scale", buffer=buffer, factor=-1), 1)
    peer = partial(median_ms, partial(numpy.multiply, values, -1, out=values), 1)
    heading("256 MiB of f32, ms", "NumPy in place")
    row("`scale`, the whole request", *interleaved(ours, peer, 21), most=1)


def idle_cpu_ms(server: Client) -> float:
    time.sleep(0.2)
    before = cpu_nanoseconds(server.pid)
    time.sleep(1)
    return (cpu_nanoseconds(server.pid) - before).total() / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", help="the path of gpumem")
    parser.add_argument("--backend", default="cuda")
    arguments = parser.parse_args()
    with gpumem(arguments.binary, backend=arguments.backend) as server:
        transfers(server, arguments.backend == "cuda")
        heading("Requests a second, 64 connections", "A route that does nothing")
        row("`scale` on 100 values", load(server, 64, 2)[0], load(server, 64, 1, scale=False)[0])
        print(f"\nCPU time in one idle second: {idle_cpu_ms(server):.2f} ms")
        if arguments.backend == "cuda":
            with serve(*BASELINE) as python:
                against_python(server, python)
        else:
            against_numpy(server)


if __name__ == "__main__":
    main()
