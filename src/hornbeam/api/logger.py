"""Sending Hornbeam's messages to the user's logger."""

from typing import Any

from hornbeam.api.errors import ArgumentTypeError
from hornbeam.runtime import log


def register_logger(
    logger: Any, info_method_name: str = "info", warning_method_name: str = "warning"
) -> None:
    """From now on, pass every message to one of the two named methods of `logger`."""
    for name in (info_method_name, warning_method_name):
        if not callable(getattr(logger, name, None)):
            raise ArgumentTypeError(f"The logger has no method named {name!r}.")
    log.redirect(log.Sink(getattr(logger, info_method_name), getattr(logger, warning_method_name)))
