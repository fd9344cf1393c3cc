"""What this package raises."""

from typing import Any

Json = dict[str, Any]


class Error(Exception):
    """gpumem refused the request, or could not be reached.

    `problem` is the API's account of it, with a stable `code` and any compiler `messages`. It may be empty.
    """

    def __init__(self, message: str, problem: Json | None = None) -> None:
        super().__init__(message)
        self.problem = problem or {}


class KernelError(Error):
    """A kernel's results were not kept, so every buffer is as it was. `report` has the findings."""

    def __init__(self, message: str, report: Json | None = None) -> None:
        super().__init__(message)
        self.report = report or {}
