"""Saving and loading, in the layout of Spark's own stages and to any file system that Spark has.

`metadata/` is Spark's JSON with one more key, "hornbeam". For a model, `model/` holds the model
file as one text part. The metadata is written last, so that half a model cannot be loaded.
"""

from typing import Any

import pyspark
from pyspark.ml.util import (
    DefaultParamsReader,
    DefaultParamsWriter,
    MLReadable,
    MLReader,
    MLWritable,
    MLWriter,
)

from hornbeam.errors import ModelFileError

VERSION = 1


def _file_access(reader_or_writer: Any) -> Any:
    """Spark 3.5 keeps metadata through the context, and later versions through the session."""
    session = reader_or_writer.sparkSession
    return session.sparkContext if pyspark.__version__.startswith("3.") else session


class Stored(MLReadable, MLWritable):  # type: ignore[misc]
    def write(self) -> Any:
        return _Writer(self)

    @classmethod
    def read(cls) -> Any:
        return _Reader(cls)

    def _state(self) -> tuple[str | None, dict[str, Any]]:
        """The model file's text, if there is one, and the JSON values that go with it."""
        return None, {}

    @classmethod
    def _from_state(cls, model: str | None, facts: dict[str, Any]) -> Any:
        return cls()


class _Writer(MLWriter):  # type: ignore[misc]
    def __init__(self, stage: Stored) -> None:
        super().__init__()
        self._stage = stage

    def saveImpl(self, path: str) -> None:
        model, facts = self._stage._state()
        if model is not None:
            text = self.sparkSession.createDataFrame([(model.removesuffix("\n"),)], "value string")
            text.coalesce(1).write.text(f"{path}/model")
        ours = {"version": VERSION, "has_model": model is not None, **facts}
        DefaultParamsWriter.saveMetadata(self._stage, path, _file_access(self), {"hornbeam": ours})


class _Reader(MLReader):  # type: ignore[misc]
    def __init__(self, kind: type[Stored]) -> None:
        super().__init__()
        self._kind = kind

    def load(self, path: str) -> Any:
        metadata = DefaultParamsReader.loadMetadata(path, _file_access(self))
        found, facts = metadata["class"].rpartition(".")[2], metadata.get("hornbeam")
        if facts is None or found != self._kind.__name__:
            raise ModelFileError(
                f"{path} holds a {found}, not a {self._kind.__name__}. Use {found}.load."
            )
        if facts["version"] > VERSION:
            raise ModelFileError(
                f"{path} has format version {facts['version']}, and this Hornbeam reads up to "
                f"{VERSION}. Upgrade Hornbeam."
            )
        model = None
        if facts["has_model"]:
            part = self.sparkSession.read.text(f"{path}/model", wholetext=True).first()
            model = part[0] if part else ""
        stage = self._kind._from_state(model, facts)._resetUid(metadata["uid"])
        DefaultParamsReader.getAndSetParams(stage, metadata)
        return stage
