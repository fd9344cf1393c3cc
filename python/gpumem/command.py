"""Runs the `gpumem` command that was installed with this package."""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any

from .errors import Error, Json

# The exit codes that come with a report: fine, a mistake, and only partly checked.
REPORTED = (0, 1, 3)


def executable() -> str:
    """A notebook's environment is often not activated, so the package's own record comes before `PATH`."""
    installed = (file for package in metadata.distributions(name="gpumem") for file in package.files or [])
    recorded = (Path(str(file.locate())) for file in installed if file.name == "gpumem")
    found = next((str(path) for path in recorded if path.is_file()), None) or shutil.which("gpumem")
    if found is None:
        raise Error("the gpumem command is neither beside this package nor on PATH; install the wheel again")
    return found


@contextmanager
def running(arguments: Sequence[str], source: str, **options: Any) -> Iterator["subprocess.Popen[str]"]:  # noqa: ANN401
    """`gpumem run`, with `source` as its standard input. It is stopped if the caller leaves early."""
    with tempfile.TemporaryFile("w+", encoding="utf-8") as given:
        given.write(source)
        given.seek(0)
        # In a session of its own it misses the caller's Ctrl-C. A second signal would stop it from tidying up.
        with subprocess.Popen(
            [executable(), "run", *arguments],
            stdin=given,
            stdout=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
            **options,
        ) as process:
            try:
                yield process
            finally:
                if process.poll() is None:
                    process.terminate()
                    process.communicate()


def check(
    source: str | os.PathLike[str],
    *,
    args: Sequence[object] = (),
    stdin: str | bytes = b"",
    files: Sequence[str | os.PathLike[str]] = (),
    options: Sequence[str] = (),
    predict: bool = False,
    patch: bool = False,
    sandbox: bool = True,
    url: str | None = None,
    token: str | None = None,
) -> Json:
    """Builds and runs a CUDA program, and gives the report that `POST /programs` would.

    A program with a mistake still gives a report. One that cannot be run raises `Error`.

    Args:
        source: The program's text, or a `pathlib.Path` to it.
        args: Its arguments.
        stdin: Its standard input.
        files: Further sources, headers and data files.
        options: Options for nvcc, such as `-DN=64`.
        predict: Emulate, even where there is a GPU.
        patch: Give each finding a verified `patch`, where there is one.
        sandbox: False runs it with all your rights, as where the kernel has no Landlock.
        url: A server to run it on. By default none is needed.
        token: That server's token.
    """
    for name, value in {"args": args, "files": files, "options": options}.items():
        if isinstance(value, str):
            raise TypeError(f"`{name}` takes a list, as in {name}=[{value!r}]")
    if isinstance(source, str) and source.endswith(".cu") and "\n" not in source:
        raise Error(f"`source` is the program's text; to check a file, pass pathlib.Path({source!r})")
    text, file = (source, "-") if isinstance(source, str) else ("", os.path.join(".", source))

    with tempfile.TemporaryDirectory(prefix="gpumem-") as scratch:
        Path(scratch, "stdin").write_bytes(stdin.encode() if isinstance(stdin, str) else stdin)
        # The report holds the written files and the patches, so nothing is left in the caller's folder.
        arguments = [file, "--json", f"--stdin={scratch}/stdin", f"--output-dir={scratch}/out"]
        arguments += [f"--with={os.fspath(path)}" for path in files]
        arguments += [f"--nvcc-option={option}" for option in options]
        switches = {"--predict": predict, f"--patch={scratch}/patch": patch, "--no-sandbox": not sandbox}
        arguments += [flag for flag, is_on in switches.items() if is_on]
        arguments += ["--", *map(str, args)]
        # Other users can read a command line, so the token goes in the environment.
        server = {name: value for name, value in {"GPUMEM_URL": url, "GPUMEM_TOKEN": token}.items() if value}
        with running(arguments, text, stderr=subprocess.PIPE, env=os.environ | server) as process:
            printed, complaint = process.communicate()

    reply: Json = json.loads(printed or "{}")
    if process.returncode in REPORTED and reply:
        return reply
    cause = reply.get("detail") or complaint.strip().removeprefix("error: ") or f"exit code {process.returncode}"
    raise Error(cause.replace("--no-sandbox", "sandbox=False"), reply)
