"""`CVBooster`: the models of a cross-validation, one for each fold."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from hornbeam.api.booster import Booster
from hornbeam.errors import ModelFileError
from hornbeam.runtime.files import atomic_write


class CVBooster:
    """Any other method of `Booster` is called on every fold's model, and returns a list.

    The file is LightGBM's: JSON with each fold's model text, which carries its own version.
    """

    def __init__(self, model_file: Any = None) -> None:
        self.boosters: list[Booster] = []
        self.best_iteration = -1
        if model_file is not None:
            self._read(Path(model_file).read_bytes())

    def __getattr__(self, name: str) -> Callable[..., list[Any]]:
        if name.startswith("_") or not hasattr(Booster, name):
            raise AttributeError(f"Neither CVBooster nor Booster has a method {name!r}.")
        return lambda *args, **kwargs: [
            getattr(booster, name)(*args, **kwargs) for booster in self.boosters
        ]

    def model_from_string(self, model_str: str) -> Self:
        self._read(model_str)
        return self

    def _read(self, text: str | bytes) -> None:
        try:
            document = json.loads(text)
            texts, best_iteration = list(document["boosters"]), int(document["best_iteration"])
        except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
            raise ModelFileError(
                "This is not a whole saved CVBooster. A single model is loaded by Booster."
            ) from error
        self.boosters = [Booster(model_str=each) for each in texts]
        self.best_iteration = best_iteration

    def model_to_string(
        self,
        num_iteration: int | None = None,
        start_iteration: int = 0,
        importance_type: str = "split",
    ) -> str:
        options = num_iteration, start_iteration, importance_type
        texts = [booster.model_to_string(*options) for booster in self.boosters]
        return json.dumps({"boosters": texts, "best_iteration": self.best_iteration})

    def save_model(
        self,
        filename: Any,
        num_iteration: int | None = None,
        start_iteration: int = 0,
        importance_type: str = "split",
    ) -> Self:
        text = self.model_to_string(num_iteration, start_iteration, importance_type)
        with atomic_write(filename) as file:
            file.write(text.encode())
        return self
