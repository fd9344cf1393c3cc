"""Checks CUDA programs with `check`, and moves NumPy arrays to a gpumem server with `Client`.

In a notebook, `%load_ext gpumem` adds the cell magic `%%gpumem`.
"""

from .client import Buffer, Client
from .command import check
from .errors import Error, KernelError
from .notebook import load_ipython_extension

__all__ = ["Buffer", "Client", "Error", "KernelError", "check", "load_ipython_extension"]
