"""These test an installed wheel, with its `toolkit` extra. `scripts/check-install` sets that up."""

import os
import re
import subprocess
from pathlib import Path

import pytest

import gpumem
from gpumem.command import executable


@pytest.fixture(scope="session")
def root():
    return Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GPUMEM_BACKEND", os.environ.get("GPUMEM_TEST_BACKEND", "cpu"))


@pytest.fixture(scope="session")
def url(tmp_path_factory):
    """Of a server whose token is `secret`."""
    backend = os.environ.get("GPUMEM_TEST_BACKEND", "cpu")
    options = f"--listen 127.0.0.1:0 --backend {backend} --token secret --allow-programs --max-memory 64MiB"
    with subprocess.Popen(
        [executable(), *options.split()], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as server:
        found = next(match for line in server.stdout if (match := re.search(r"listening on (http://[\d.:]+)", line)))
        # Something has to take the rest of the log.
        with subprocess.Popen(["cat"], stdin=server.stdout, stdout=subprocess.DEVNULL):
            yield found[1]
            server.terminate()


@pytest.fixture
def client(url):
    with gpumem.Client(url, "secret") as client:
        yield client
