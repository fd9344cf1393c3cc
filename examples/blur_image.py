#!/usr/bin/env python3
"""Sends an image to a gpumem server, converts it to floats, blurs it with a kernel of its own, and brings it back.

Usage: blur_image.py [URL]. The server needs --allow-kernel-source. If it needs a token, set GPUMEM_TOKEN.
"""

import sys

import numpy as np
from numpy.typing import NDArray

import gpumem

HEIGHT, WIDTH = 480, 640
BLOCK = (32, 8)

SOURCE = """
__global__ void blur(float *out, const float *in, int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    float sum = 0;
    for (int dy = -1; dy <= 1; dy++)
        for (int dx = -1; dx <= 1; dx++)
            sum += in[min(max(y + dy, 0), height - 1) * width + min(max(x + dx, 0), width - 1)];
    out[y * width + x] = sum / 9;
}
"""


def blur_on_server(client: gpumem.Client, image: NDArray[np.uint8]) -> NDArray[np.float32]:
    sharp, blurred = client.zeros(image.shape, np.float32), client.zeros(image.shape, np.float32)
    client.copy(client.upload(image), sharp, convert=True)

    height, width = image.shape
    grid = ((width + BLOCK[0] - 1) // BLOCK[0], (height + BLOCK[1] - 1) // BLOCK[1])
    run = client.launch(SOURCE, "blur", grid=grid, block=BLOCK, args=[blurred, sharp, width, height])
    where = f"in {run['elapsed_us']} us on a GPU" if "elapsed_us" in run else "on the emulator"
    print(f"blurred {image.size} pixels {where}")
    return blurred.read()


def blur_with_numpy(image: NDArray[np.uint8]) -> NDArray[np.float32]:
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(image, 1, mode="edge"), (3, 3))
    return np.asarray(windows.sum(axis=(2, 3), dtype=np.float32) / np.float32(9))


def main() -> None:
    image = np.random.default_rng(0).integers(0, 256, (HEIGHT, WIDTH), dtype=np.uint8)
    with gpumem.Client(*sys.argv[1:2]) as client:
        np.testing.assert_array_equal(blur_on_server(client, image), blur_with_numpy(image), strict=True)
    print("equal to NumPy's result")


if __name__ == "__main__":
    main()
