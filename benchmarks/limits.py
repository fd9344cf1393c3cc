"""Where the service's time goes: how busy each thread is, and what the driver alone allows."""

import os
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path


def cpu_nanoseconds(pid: int) -> Counter[str]:
    """By thread name."""
    used: Counter[str] = Counter()
    for task in Path(f"/proc/{pid}/task").iterdir():
        # A thread may end meanwhile.
        with suppress(OSError):
            used[(task / "comm").read_text().strip()] += int((task / "schedstat").read_text().split()[0])
    return used


def print_busy_threads(title: str, pid: int, work: Callable[[], object]) -> None:
    before, start, own_start = cpu_nanoseconds(pid), time.perf_counter(), time.process_time()
    work()
    seconds, own = time.perf_counter() - start, time.process_time() - own_start
    shares = [f"{name} {ns / 1e9 / seconds:.2f}" for name, ns in (cpu_nanoseconds(pid) - before).most_common(3)]
    print(f"\nCores busy during {title}: {', '.join(shares)}; this script {own / seconds:.2f}")


def build(name: str, folder: str) -> Path:
    """It needs nvcc on the PATH."""
    source = Path(__file__).resolve().with_name(name)
    subprocess.run(["nvcc", "-O2", "-arch=native", source], cwd=folder, check=True)
    return Path(folder, "a.out")


def driver_microseconds() -> list[float]:
    """For one small timed launch: queueing it, waiting for it, and reading its event."""
    with tempfile.TemporaryDirectory() as folder:
        return list(map(float, subprocess.check_output([build("launches.cu", folder)]).split()))


def faulting_processes_ms(count: int) -> float:
    """As the server starts its runners: four at a time, each with one connection to the GPU."""
    environment = os.environ | {"CUDA_DEVICE_MAX_CONNECTIONS": "1"}
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(4) as pool:
        program = build("contexts.cu", folder)
        start = time.perf_counter()
        list(pool.map(lambda _: subprocess.run([program], env=environment, check=True), range(count)))
        return (time.perf_counter() - start) * 1e3
