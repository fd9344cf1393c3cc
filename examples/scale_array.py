#!/usr/bin/env python3
"""Sends a NumPy array to a gpumem server, scales it there, and brings it back.

Usage: scale_array.py [URL]. If the server needs a token, set GPUMEM_TOKEN.
"""

import io
import json
import os
import sys
import urllib.request

import numpy as np

URL = sys.argv[1].rstrip("/") if len(sys.argv) > 1 else "http://localhost:8080"
NPY = "application/x-npy"


def call(method: str, path: str, body: bytes | None = None, media_type: str = "application/json") -> bytes:
    headers = {"Content-Type": media_type} if body else {"Accept": media_type}
    if token := os.environ.get("GPUMEM_TOKEN"):
        headers["Authorization"] = f"Bearer {token}"
    with urllib.request.urlopen(urllib.request.Request(URL + path, body, headers, method=method)) as reply:
        return bytes(reply.read())


def main() -> None:
    array = np.arange(1_000_000, dtype=np.float32).reshape(1000, 1000)
    file = io.BytesIO()
    np.save(file, array)
    buffer = json.loads(call("POST", "/buffers", file.getvalue(), NPY))["id"]
    try:
        run = json.loads(call("POST", "/kernels/scale", json.dumps({"buffer": buffer, "factor": 2.5}).encode()))
        scaled = np.load(io.BytesIO(call("GET", f"/buffers/{buffer}/data", media_type=NPY)))
    finally:
        call("DELETE", f"/buffers/{buffer}")
    np.testing.assert_array_equal(scaled, array * np.float32(2.5), strict=True)
    print(f"scaled {array.size} values in {run['elapsed_us']} us")


if __name__ == "__main__":
    main()
