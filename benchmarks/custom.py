#!/usr/bin/env python3
"""A custom kernel on device buffers: its time beside the same kernel under nvcc, and how long its request takes."""

import argparse
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from harness import Client, gpumem, heading, row
from limits import build

BLOCK, REQUESTS, ROUNDS = 256, 10, 21
ALLOWED_MS = 1500


def measure(server: Client, length: int) -> tuple[list[float], list[float]]:
    """Requests go back to back. Gives each one's milliseconds, and its kernel's microseconds."""
    source = Path(__file__).with_name("scale.cu").read_text()
    buffer = server.call("POST", "/buffers", dtype="f32", len=length, fill=0.75)["id"]
    launch = {"kernel": "scale", "grid": length // BLOCK, "block": BLOCK, "args": [buffer, -1, length]}
    requests, kernels = [], []
    for _ in range(REQUESTS + 1):
        start = time.perf_counter()
        run = server.call("POST", "/kernels/custom", source=source, repeat=ROUNDS, **launch)
        if not run["applied"]:
            raise RuntimeError(run["notes"])
        requests.append((time.perf_counter() - start) * 1e3)
        kernels.append(run["elapsed_us"])
    server.call("DELETE", f"/buffers/{buffer}")
    # The first one compiles.
    return requests[1:], kernels[1:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", help="the path of gpumem")
    with gpumem(parser.parse_args().binary, "--allow-kernel-source") as server:
        (large, kernels), (checked, _) = measure(server, 1 << 28), measure(server, 1 << 22)
    with tempfile.TemporaryDirectory() as folder:
        peer = float(subprocess.check_output([build("scale.cu", folder)]))
    heading("Microseconds for the kernel on 1 GiB", "Under nvcc")
    row(f"Median of {ROUNDS} launches", statistics.median(kernels), peer, least=0.98, most=1.02)
    heading(f"Milliseconds for a request, the slowest of {REQUESTS}", "Allowed")
    row("1 GiB, checked on the GPU", max(large), ALLOWED_MS, most=1)
    row("16 MiB, checked on the GPU after its first blocks", max(checked), ALLOWED_MS, most=1)


if __name__ == "__main__":
    main()
