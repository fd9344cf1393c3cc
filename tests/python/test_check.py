from base64 import b64decode
from importlib import metadata
from pathlib import Path

import pytest

import gpumem

ECHO = """
#include <cstdio>
#include "sizes.h"
__global__ void nothing() {}
int main(int, char **argv) {
    nothing<<<1, 1>>>();
    cudaDeviceSynchronize();
    printf("%s|%s|%d|%d|%d", argv[1], argv[2], getchar(), N, FROM_HEADER);
    fputs("saved", fopen("out.txt", "w"));
}
"""
OVERRUN = """
#include <cstdio>
__global__ void fill(int *values, int n) {
    int i = threadIdx.x;
    values[i] = i;
}
int main() {
    int *values, last;
    cudaMalloc(&values, 10 * sizeof(int));
    fill<<<1, 32>>>(values, 10);
    cudaMemcpy(&last, values + 9, sizeof last, cudaMemcpyDeviceToHost);
    printf("%d", last);
    cudaFree(values);
}
"""


def test_a_file_gets_its_diagnosis(root):
    report = gpumem.check(root / "examples/still-123.cu")
    assert report["stdout"] == "123\n"
    assert [(finding["kind"], finding["line"]) for finding in report["findings"]] == [("pointer_repointed", 8)]


def test_every_input_arrives_and_nothing_is_left_behind():
    Path("sizes.h").write_text("#define FROM_HEADER 5")
    report = gpumem.check(ECHO, args=["--two wörds", 7], stdin=b"\xff", files=["sizes.h"], options=["-DN=64"])
    assert (report["stdout"], report["findings"]) == ("--two wörds|7|255|64|5", [])
    assert b64decode(report["written"][0]["base64"]) == b"saved"
    assert list(Path().iterdir()) == [Path("sizes.h")]


def test_a_server_can_run_it_and_offer_a_patch(url):
    (finding,) = gpumem.check(OVERRUN, patch=True, url=url, token="secret")["findings"]
    assert "i < n" in finding["patch"]


def test_what_cannot_run_raises_with_its_cause():
    with pytest.raises(gpumem.Error, match='"x" is undefined') as raised:
        gpumem.check("int main() {\n return x; }")
    assert raised.value.problem["messages"][0]["line"] == 2
    with pytest.raises(gpumem.Error, match="-missing.cu"):
        gpumem.check(Path("-missing.cu"))
    with pytest.raises(gpumem.Error, match="pathlib.Path"):
        gpumem.check("main.cu")
    with pytest.raises(TypeError, match="takes a list"):
        gpumem.check(OVERRUN, options="-DN=64")


@pytest.mark.parametrize(("extra", "file"), [("toolkit", "toolkit"), ("libraries", "library")])
def test_the_extras_pin_what_the_command_fetches(root, extra, file):
    pins = [line.split(";")[0].strip() for line in metadata.requires("gpumem") if extra in line.partition(";")[2]]
    assert pins == (root / f"src/toolchain/program/{file}-requirements.txt").read_text().split()
