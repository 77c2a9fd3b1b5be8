"""Saving a job's progress in `checkpoint_dir`, and going on from there.

No random draw has state, so the model is all that a run needs. Callbacks that keep state say
so with a true `replay` attribute, and are shown the saved rounds again. Only rank 0 uses the disk.
"""

import errno
import os
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hornbeam.boosting.fingerprint import Fingerprint
from hornbeam.boosting.sampling import draws_rows
from hornbeam.errors import CheckpointError
from hornbeam.model.file import text_format
from hornbeam.model.forest import Forest
from hornbeam.params import PARAMETERS
from hornbeam.params.config import as_text
from hornbeam.runtime import log
from hornbeam.training.agreement import model_settings
from hornbeam.training.checkpoint_file import (
    FILE_NAME,
    START_AGAIN,
    Checkpoint,
    CheckpointWriter,
    JobIdentity,
    read_checkpoint,
)
from hornbeam.training.run import Run


class Checkpoints:
    """Methods are collective. `history` has an entry for each round done, in any run."""

    def __init__(
        self, run: Run, valid_names: list[str], init: Forest | None, objective: Any, rounds: int
    ) -> None:
        self._run = run
        config, team, trainer = run.config, run.team, run.trainer
        self._path = _folder(config.checkpoint_dir) / FILE_NAME
        self._period, self._rounds = config.checkpoint_period, rounds
        self._settings = _settings(model_settings(config, init), objective)
        is_voting = config.tree_learner == "voting" and team.size > 1
        self._settings["voting"] = f"on, with top_k={config.top_k}" if is_voting else ""
        names = ["training set", *(f"validation set {name!r}" for name in valid_names)]
        self._datasets = {n: trainer.fingerprint(index) for index, n in enumerate(names)}
        self._order_matters = config.objective == "rank_xendcg"
        self._measures: list[list[str]] = []
        self._is_first_round = True
        self._last_parameters: dict[str, str] = {}
        self._writer = CheckpointWriter(self._path)
        self.history: list[dict[str, Any]] = []
        content = self._open() if team.rank == 0 else None
        self._saved = None
        if len(content := team.bcast(content)):
            self._saved = saved = read_checkpoint(content.tobytes(), self._path)
            self._check(saved)
            self.history, self._measures = saved.history, saved.job.measures
            self._order_matters = saved.job.order_matters

    def _open(self) -> Any:
        """The file's bytes, or none. A folder that cannot be written is better found out now."""
        folder = self._path.parent
        try:
            folder.mkdir(parents=True, exist_ok=True)
            if not os.access(folder, os.W_OK):
                raise PermissionError(errno.EACCES, "It cannot be written to")
            for draft in folder.glob(f".{FILE_NAME}.*.tmp"):  # left by a job killed while writing
                draft.unlink(missing_ok=True)
            # An empty file is damaged, not absent.
            content = (self._path.read_bytes() or b"\n") if self._path.exists() else b""
        except OSError as error:
            raise CheckpointError(
                f"Cannot use checkpoint_dir={folder}: {error.strerror}."
            ) from None
        return np.frombuffer(content, np.uint8)

    def _refusal(self, difference: str) -> CheckpointError:
        return CheckpointError(
            f"The checkpoint {self._path} belongs to another job: {difference}. {START_AGAIN}"
        )

    def _check(self, saved: Checkpoint) -> None:
        self._compare(_with_defaults(saved.job.settings), _with_defaults(self._settings))
        if len(saved.history) > self._rounds:
            raise self._refusal(f"it has {len(saved.history)} rounds, and this job {self._rounds}")
        theirs = {name: Fingerprint(*found) for name, *found in saved.job.datasets}
        if list(theirs) != list(self._datasets):
            were, are = (", ".join(names) for names in (theirs, self._datasets))
            raise self._refusal(f"it had the {were}, and this job has the {are}")
        for (name, now), was in zip(self._datasets.items(), theirs.values(), strict=True):
            if now.rows != was.rows:
                raise self._refusal(f"the {name} had {was.rows:,} rows, and now has {now.rows:,}")
            if now.content != was.content:
                raise self._refusal(f"the {name} had other features, labels, weights or bins")
        if saved.job.order_matters and theirs["training set"] != self._datasets["training set"]:
            raise self._refusal(
                "the rows were in another order, which decides the random draws unless row_id does"
            )

    def _compare(self, was: dict[str, str], now: dict[str, str], when: str = "") -> None:
        changes = [
            f"{name} was {was.get(name) or 'not set'}{when} and now is {now.get(name) or 'not set'}"
            for name in dict.fromkeys([*was, *now])
            if was.get(name) != now.get(name)
        ]
        if changes:
            raise self._refusal("; ".join(changes))

    def replayed(self, step: int, scheduled: dict[str, Any]) -> list[Any]:
        """The results of a saved round, for which the schedule now gives these parameters."""
        entry = self.history[step]
        self._compare(entry["scheduled"], _as_texts(scheduled), f" in round {step + 1}")
        return list(entry["results"])

    def resume(self) -> None:
        if self._saved is None:
            return
        saved, run = self._saved, self._run
        # Kernels trust a tree, and the model file's reader checks all of one.
        text = text_format.to_text(replace(run.forest, trees=saved.trees, state=saved.state))
        run.trainer.resume(text_format.from_text(text))
        self._saved, self._last_parameters = None, saved.parameters
        if run.config.verbosity > 0 and run.team.rank == 0:
            log.notice(f"Resuming after round {len(self.history)}, from {self._path}.")

    def changed_parameters(self) -> dict[str, str]:
        """The changes made by callbacks that were not replayed, which are to be repeated."""
        now = self._run.forest.parameters
        return {
            name: text
            for name, text in self._last_parameters.items()
            if name != "num_iterations" and now.get(name, text) != text
        }

    def check_measures(self, results: Iterable[Any]) -> None:
        measures = [[dataset, metric] for dataset, metric, *_ in results]
        if self._is_first_round and self.history and measures != self._measures:
            were, are = (
                ", ".join(f"{dataset}'s {metric}" for dataset, metric in each) or "nothing"
                for each in (self._measures, measures)
            )
            raise self._refusal(f"it measured {were}, and this job measures {are}")
        self._measures, self._is_first_round = measures, False

    def note_round(self, results: Iterable[Any], scheduled: dict[str, Any]) -> None:
        """A round and its callbacks are done. Save it, if it is time to."""
        plain = [[str(a), str(b), float(c), bool(d)] for a, b, c, d, *_ in results]
        self.history.append({"results": plain, "scheduled": _as_texts(scheduled)})
        self._order_matters = self._order_matters or draws_rows(self._run.config)
        if rescaling := self._run.trainer.last_rescaling:
            self._writer.note(rescaling)
        done = len(self.history)
        if self._run.team.rank == 0 and (done % self._period == 0 or done == self._rounds):
            self._save()

    def _save(self) -> None:
        datasets = [[name, *found] for name, found in self._datasets.items()]
        job = JobIdentity(self._settings, datasets, self._order_matters, self._measures)
        try:
            self._writer.save(job, self.history, self._run.forest)
        except OSError as error:
            raise CheckpointError(f"Cannot write {self._path}: {error.strerror}.") from None

    def close(self) -> None:
        """The job has ended, in whatever way. This is not collective."""
        self._writer.close()


def _folder(name: str) -> Path:
    """Taken as a path, s3://bucket would be a local folder, and be lost with its machine."""
    if re.match(r"[a-z][a-z0-9+.-]+:/", name, re.IGNORECASE):
        raise CheckpointError(
            f"Cannot use checkpoint_dir={name}: it is a URL. Give the path of a mounted folder."
        )
    return Path(os.path.expanduser(name))  # noqa: PTH111 (Path raises for "~word")


def _settings(settings: dict[str, str], objective: Any) -> dict[str, str]:
    """A job may go on for more rounds than it was to. A function can be told only by its name."""
    if objective is not None:
        settings["objective"] = (
            f"the function {getattr(objective, '__name__', type(objective).__name__)}"
        )
    return {name: text for name, text in settings.items() if name != "num_iterations"}


def _with_defaults(settings: dict[str, str]) -> dict[str, str]:
    """A parameter that is newer than a checkpoint had its default value."""
    return {name: as_text(each.default) for name, each in PARAMETERS.items()} | settings


def _as_texts(values: dict[str, Any]) -> dict[str, str]:
    return {
        name: as_text(np.asarray(v).item() if np.isscalar(v) else v) for name, v in values.items()
    }
