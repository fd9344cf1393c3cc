#!/usr/bin/env python3
"""Prints what a server on a GPU observes for every experiment, as the lines of tests/fixtures/h100-reports.jsonl."""

import json
import sys
from typing import Any
from urllib.request import urlopen


def main(url: str) -> None:
    def call(path: str, body: bytes | None = None) -> dict[str, Any]:
        with urlopen(url + path, body) as reply:
            return dict(json.load(reply))

    device = call("/device")
    if device["backend"] != "cuda":
        sys.exit(f"{url} has no GPU, so it observes nothing")
    for experiment in call("/experiments")["experiments"]:
        reports = call(f"/experiments/{experiment['name']}/run", b"")
        print(json.dumps({"name": experiment["name"], "device": device["name"], "driver": device["driver"], **reports}))


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "http://localhost:8080")
