"""The cell magic `%%gpumem`."""

import os
import shlex
import subprocess
from typing import TYPE_CHECKING

from .command import running

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell


def gpumem(line: str, cell: str) -> None:
    """Builds and runs the cell as a CUDA program, and shows its output and its findings.

    Usage: %%gpumem [OPTIONS] [-- ARGS], with the options of `gpumem run`, such as `--with data.bin`.
    """
    words = shlex.split(line)
    is_remote = bool(os.environ.get("GPUMEM_URL")) or any(word.partition("=")[0] == "--url" for word in words)
    # A cell is its reader's own code, as any other cell is, and hosted notebooks often have no Landlock.
    unconfined = [] if is_remote or "--no-sandbox" in words else ["--no-sandbox"]
    # The blank line stands for the magic's own, so that findings have the line numbers that the notebook shows.
    source = "\n" + cell
    in_colour = os.environ | {"CLICOLOR_FORCE": "1"}
    with running(["-", *unconfined, *words], source, stderr=subprocess.STDOUT, env=in_colour) as process:
        assert process.stdout is not None
        try:
            for printed in process.stdout:
                print(printed, end="", flush=True)
        except KeyboardInterrupt:
            # It answers with the findings so far.
            process.terminate()
            print(process.stdout.read(), end="", flush=True)
            raise
        finally:
            process.wait()


def load_ipython_extension(shell: "InteractiveShell") -> None:
    shell.register_magic_function(gpumem, "cell")
