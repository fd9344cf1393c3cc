#!/usr/bin/env python3
"""Compiles kernels/**/*.cu to kernels/ptx/ with the pinned NVRTC. Needs no GPU. With --check it only compares."""

import argparse
import ctypes
import sys
from importlib.metadata import distribution
from pathlib import Path

KERNELS = Path(__file__).resolve().parent.parent / "kernels"
NVRTC_PACKAGE, NVRTC_VERSION = "nvidia-cuda-nvrtc-cu12", "12.0.76"
# The driver compiles PTX for whatever card it finds, so the oldest target serves the most users.
OPTIONS = ["--gpu-architecture=compute_60", "--std=c++17", f"--include-path={KERNELS}"]


def load_nvrtc() -> ctypes.CDLL:
    package = distribution(NVRTC_PACKAGE)
    if package.version != NVRTC_VERSION:
        sys.exit(f"the PTX is made with {NVRTC_PACKAGE}=={NVRTC_VERSION}, but {package.version} is installed")
    folder = Path(str(package.locate_file("nvidia/cuda_nvrtc/lib")))
    ctypes.CDLL(str(folder / "libnvrtc-builtins.so.12.0"), ctypes.RTLD_GLOBAL)
    return ctypes.CDLL(str(folder / "libnvrtc.so.12"))


def compile_ptx(nvrtc: ctypes.CDLL, source: Path) -> str:
    program = ctypes.c_void_p()

    def fetch(what: str) -> str:
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
        text = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{what}")(program, text)
        return text.value.decode()

    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.read_bytes(), source.name.encode(), 0, None, None)
    options = (ctypes.c_char_p * len(OPTIONS))(*(option.encode() for option in OPTIONS))
    failed = nvrtc.nvrtcCompileProgram(program, len(OPTIONS), options)
    log = fetch("ProgramLog").strip()
    if failed or log:
        sys.exit(f"{source.name} did not compile cleanly:\n{log}")
    return f"// Generated from {source.name} by scripts/build_ptx.py. Do not edit.\n{fetch('PTX')}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail if the committed PTX is stale")
    check = parser.parse_args().check
    nvrtc = load_nvrtc()
    wanted = {KERNELS / "ptx" / f"{source.stem}.ptx": compile_ptx(nvrtc, source) for source in KERNELS.rglob("*.cu")}
    present = {path: path.read_text() for path in (KERNELS / "ptx").glob("*.ptx")}
    stale = sorted(path for path in wanted.keys() | present.keys() if wanted.get(path) != present.get(path))
    if check and stale:
        sys.exit(f"stale PTX: {', '.join(path.name for path in stale)}; run scripts/build_ptx.py")
    for path in stale:
        if path in wanted:
            path.write_text(wanted[path])
        else:
            path.unlink()
    print(f"{len(wanted)} PTX files, {len(stale)} updated")


if __name__ == "__main__":
    main()
