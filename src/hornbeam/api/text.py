"""The class that release 0.1.0 pickled with every `Dataset`. Only those pickles make one."""

from collections.abc import Mapping
from typing import Any


class TextColumns:
    width: int
    encoders: Mapping[int, Any]
