#!/usr/bin/env python3
"""Prints Nsight Compute's counters for the kernels of tests/fixtures/traffic.cu, as tests/fixtures/h100-traffic.txt.

It needs a GPU, and nvcc and ncu on PATH.
"""

import csv
import re
import subprocess
import tempfile
from pathlib import Path

KERNELS = Path(__file__).resolve().parent.parent / "tests/fixtures/traffic.cu"
METRICS = {
    "global_load_requests": "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum",
    "global_load_transactions": "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",
    "global_store_requests": "l1tex__t_requests_pipe_lsu_mem_global_op_st.sum",
    "global_store_transactions": "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum",
    "shared_load_requests": "smsp__inst_executed_op_shared_ld.sum",
    "shared_load_transactions": "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_ld.sum",
    "shared_store_requests": "smsp__inst_executed_op_shared_st.sum",
    "shared_store_transactions": "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_st.sum",
}
LAUNCHER = """
int main() {
    char *in, *out;
    if (cudaMalloc(&in, 65536) || cudaMalloc(&out, 65536)) return 1;
    void (*kernels[])(char *, char *) = {NAMES};
    for (auto kernel : kernels) {
        if (cudaMemset(in, 0, 65536) || cudaMemset(out, 0, 65536)) return 1;
        kernel<<<1, 64>>>(in, out);
        if (cudaGetLastError() || cudaDeviceSynchronize()) return 1;
    }
}
"""


def run(*command: str | Path) -> str:
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if result.returncode:
        raise SystemExit(f"{result.stdout}{command[0]} exited with {result.returncode}")
    return result.stdout


def main() -> None:
    source = KERNELS.read_text()
    names = re.findall(r"^KERNEL\((\w+)\)", source, re.MULTILINE)
    with tempfile.TemporaryDirectory() as folder:
        launcher, program = Path(folder, "launcher.cu"), Path(folder, "launcher")
        launcher.write_text(source + LAUNCHER.replace("NAMES", ", ".join(names)))
        run("nvcc", "-arch=native", "-o", program, launcher)
        metrics = ",".join(METRICS.values())
        log = run("ncu", "--clock-control", "none", "--csv", "--print-units", "base", "--metrics", metrics, program)
    rows = csv.DictReader(line for line in log.splitlines() if line.startswith('"'))
    counts = {(row["Kernel Name"], row["Metric Name"]): int(row["Metric Value"].replace(",", "")) for row in rows}
    print("#", run("nvidia-smi", "--id=0", "--query-gpu=name,driver_version", "--format=csv,noheader").strip())
    print("# nvcc", *re.findall(r"V(\d[\d.]+)", run("nvcc", "--version")), end=", ")
    print("ncu", *re.findall(r"Version (\S+)", run("ncu", "--version")))
    print("kernel", *METRICS)
    for name in names:
        print(name, *(counts[name, metric] for metric in METRICS.values()))


if __name__ == "__main__":
    main()
