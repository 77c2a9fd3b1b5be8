"""`summarise`: from a model's scores on labelled rows to the `Summary` that a report shows."""

from collections.abc import Mapping, Sequence

import numpy as np

from hornbeam.columns.source import FeatureSource
from hornbeam.columns.views import ChosenRows
from hornbeam.data.targets import Targets
from hornbeam.model.model import Model
from hornbeam.model.summary import Summary
from hornbeam.runtime.display import printable
from hornbeam.runtime.hashing import stream, uniforms
from hornbeam.runtime.kernel import Array
from hornbeam.training.assessment import columns, findings
from hornbeam.training.assessment.curves import confusions, curves
from hornbeam.training.assessment.metrics import estimates
from hornbeam.training.assessment.outcome import Outcome

# These keep a summary to about 50 kB.
_PROFILES, _SHAPES, _METRICS, _WARNINGS, _CHOICES = 60, 9, 45, 12, 20
_SENTENCE = 400
_LEAK_SUSPECTS = 3


def summarise(
    model: Model,
    inputs: FeatureSource,
    targets: Targets,
    raw_scores: Array,
    title: str,
    choices: Sequence[str] = (),
    unseen: Mapping[int, float] | None = None,
) -> Summary:
    """`inputs` are the rows as `model.inputs`, and `targets` have classes as their numbers.

    `raw_scores` is (outputs, rows), before the link. `title` says which rows these are, as in
    "held-out folds of the training rows". Columns are compared with `model.summary`, if any;
    `unseen` has, by column, the share of rows whose category the model does not know.
    """
    outcome, unseen = Outcome.of(model, targets, raw_scores), unseen or {}
    gain = model.feature_importance("gain")
    ranked = np.argsort(-gain, kind="stable")[:_PROFILES].tolist()
    ranked = [at for at in ranked if model.inputs.features[at].kind != "empty"]
    sample, sampled_inputs = _sample(outcome, inputs)
    read = columns.read_columns(sampled_inputs, model.inputs.features, ranked)
    used = [column for column in read if gain[column.position] > 0]
    with np.errstate(all="ignore"):
        metrics, tracks = estimates(outcome), columns.tracks_of(sample)
        profiles = tuple(map(columns.profile, read))
        warnings = [*findings.score_warnings(metrics, targets.num_rows)]
        for column in used[:_LEAK_SUSPECTS]:
            warnings += findings.leak(column, sample)
        if (earlier := model.summary) is not None:
            known = {profile.position: profile for profile in earlier.profiles}
            for column, now in zip(read, profiles, strict=True):
                if then := known.get(now.position):
                    share = unseen.get(now.position, 0.0)
                    warnings += findings.drift(column, now, then, earlier.num_rows, share)
        for column in read:
            warnings += findings.column_warnings(column, unseen.get(column.position, 0.0))
        shapes = (columns.shape(column, tracks) for column in used[:_SHAPES])
        return Summary(
            title=title,
            num_rows=targets.num_rows,
            num_trees=len(model.forest.trees),
            unit=columns.unit_of(outcome),
            metrics=metrics[:_METRICS],
            curves=curves(outcome),
            confusions=confusions(outcome),
            shapes=tuple(shape for shape in shapes if shape.bins),
            profiles=profiles,
            warnings=_first(warnings, _WARNINGS),
            choices=_first(choices, _CHOICES),
        )


def _sample(outcome: Outcome, inputs: FeatureSource) -> tuple[Outcome, FeatureSource]:
    """The rows from which columns are described."""
    if (count := inputs.num_rows) <= columns.MOST_ROWS:
        return outcome, inputs
    draws = uniforms(stream(0, "columns"), np.arange(count))
    rows = np.flatnonzero(draws < columns.MOST_ROWS / count)
    return outcome.take(rows), ChosenRows(inputs, rows)


def _first(sentences: Sequence[str], count: int) -> tuple[str, ...]:
    rest = [f"And {len(sentences) - count:,} more."] if len(sentences) > count else []
    return (*(printable(each, _SENTENCE) for each in sentences[:count]), *rest)
