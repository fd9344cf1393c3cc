import os
import socket
import subprocess
import sys

import numpy as np
import pytest

import gpumem

SQUARE = "__global__ void square(float *values, int n) { int i = threadIdx.x; if (i %s n) values[i] *= values[i]; }"
GRID = np.arange(24).reshape(2, 3, 4)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", ">f4", ">i8"])
def test_each_dtype_comes_back_as_it_went(client, dtype):
    back = client.upload(GRID.astype(dtype)).read()
    np.testing.assert_array_equal(back, GRID.astype(np.dtype(dtype).newbyteorder("<")), strict=True)


@pytest.mark.parametrize("array", [GRID.T, GRID[:, ::2, ::-1], np.asfortranarray(GRID), [1.5, np.nan, -np.inf], [7]])
def test_any_order_in_memory_keeps_its_values(client, array):
    back = client.upload(array, kind="pinned").read()
    np.testing.assert_array_equal(back, array, strict=True)
    assert back.flags.writeable


def test_kernels_and_copies_take_buffers_and_numpys_numbers(client):
    numbers = client.upload(np.arange(4, dtype=np.int32))
    client.kernel("scale", numbers, factor=np.int32(20))
    client.kernel("add", numbers, by=client.upload(np.ones(4, np.int32)))
    floats = client.zeros(4, np.float32)
    client.copy(numbers, floats, convert=True)
    client.launch(SQUARE % "<", "square", block=(32,), args=[floats, np.int64(4)])
    assert floats.read().tolist() == [1, 441, 1681, 3721]
    floats.write(np.full(4, 2, np.float32))
    assert floats.stats()["sum"] == 8


def test_a_kernel_with_a_mistake_raises_and_changes_nothing(client):
    values = client.upload(np.full(4, 3, np.float32))
    with pytest.raises(gpumem.KernelError, match="line 1: .*element 4 of `values`") as raised:
        client.launch(SQUARE % "<=", "square", block=32, args=[values, 4])
    assert raised.value.report["findings"][0]["kind"] == "out_of_bounds"
    assert values.read().tolist() == [3] * 4


def test_leaving_with_deletes_only_its_own_buffers(client, url):
    kept = client.zeros(1, "i4")
    with gpumem.Client(url, "secret") as other:
        other.zeros(1, "i4").delete()
        client.request("DELETE", f"/buffers/{other.zeros(1, 'i4').id}")
        other.zeros((2, 2), "i4")
    assert [buffer["id"] for buffer in client.request("GET", "/buffers")["buffers"]] == [kept.id]


@pytest.mark.parametrize(
    ("array", "words"),
    [
        (np.ones(2, bool), "bool"),
        (np.ones(2, complex), "not an integer or float"),
        ([None], "objects"),
        (np.ones(80 << 20, "u1"), "--max-memory"),
    ],
)
def test_what_cannot_be_held_is_named(client, array, words):
    with pytest.raises(gpumem.Error, match=words):
        client.upload(array)


def test_a_write_of_another_dtype_is_refused(client):
    values = client.upload(np.ones(4, np.float32))
    with pytest.raises(gpumem.Error) as raised:
        values.write(np.zeros(4, np.int32))
    assert raised.value.problem["code"] == "dtype_mismatch"
    assert values.read().tolist() == [1] * 4


def test_a_wrong_server_or_token_is_named(url):
    with pytest.raises(gpumem.Error) as raised:
        gpumem.Client(url, "wrong").zeros(1, "i4")
    assert raised.value.problem["code"] == "unauthorized"
    assert gpumem.Client(url, "secret\n").request("GET", "/buffers") == {"buffers": []}
    with pytest.raises(gpumem.Error, match="^a token is one line of printable ASCII$"):
        gpumem.Client(url, "sec\nret")
    with pytest.raises(gpumem.Error, match="not a server's URL"):
        gpumem.Client("localhost:8080")
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(gpumem.Error, match="did not answer.*refused"):
            gpumem.Client(f"http://127.0.0.1:{silent.getsockname()[1]}").zeros(1, "i4")


def test_the_example_agrees_with_numpy(root, url):
    example = [sys.executable, root / "examples/blur_image.py", url]
    printed = subprocess.check_output(example, env=os.environ | {"GPUMEM_TOKEN": "secret"}, text=True)
    assert "blurred 307200 pixels" in printed and "equal to NumPy" in printed
