"""Where the service's time goes: how busy each thread is, and what the driver alone allows."""

import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path


def cpu_nanoseconds(pid: int) -> Counter[str]:
    """By thread name."""
    used: Counter[str] = Counter()
    for task in Path(f"/proc/{pid}/task").iterdir():
        used[(task / "comm").read_text().strip()] += int((task / "schedstat").read_text().split()[0])
    return used


def print_busy_threads(title: str, pid: int, work: Callable[[], object]) -> None:
    before, start, own_start = cpu_nanoseconds(pid), time.perf_counter(), time.process_time()
    work()
    seconds, own = time.perf_counter() - start, time.process_time() - own_start
    shares = [f"{name} {ns / 1e9 / seconds:.2f}" for name, ns in (cpu_nanoseconds(pid) - before).most_common(3)]
    print(f"\nCores busy during {title}: {', '.join(shares)}; this script {own / seconds:.2f}")


def driver_microseconds() -> list[float]:
    """For one small timed launch: queueing it, waiting for it, and reading its event. It needs nvcc on the PATH."""
    with tempfile.TemporaryDirectory() as folder:
        source = Path(__file__).resolve().with_name("launches.cu")
        subprocess.run(["nvcc", "-O2", "-arch=native", source], cwd=folder, check=True)
        return list(map(float, subprocess.check_output(["./a.out"], cwd=folder).split()))
