"""Failures that the tools report in one message, without a traceback."""

import sys
from collections.abc import Callable
from typing import NoReturn


class ToolError(Exception):
    """A failure whose message is written for the user."""


def exit_with(main: Callable[[], int]) -> NoReturn:
    try:
        sys.exit(main())
    except ToolError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
