"""What a forest records about its training besides the trees."""

import numpy as np

from hornbeam.boosting.objectives import Objective
from hornbeam.data.binned import BinnedData
from hornbeam.errors import ParameterError
from hornbeam.model.forest import Forest
from hornbeam.params import Config
from hornbeam.tasks.links import spec_of

# In a wider table, the ranges of features too rare to split would be most of the model file.
_MOST_DESCRIBED = 1 << 14


def start_forest(
    config: Config, data: BinnedData, total_rows: int, outputs: int, init: Forest | None
) -> Forest:
    """An empty forest, or a copy of `init` once it is known to fit this training."""
    averages = config.boosting == "rf"
    if init is None:
        forest = Forest(trees_per_round=outputs, num_class=outputs, average_output=averages)
    else:
        _check_fit(init, data, outputs, averages)
        theirs = spec_of(init.objective)
        if theirs.parameters != config.spec.parameters and "custom" not in (
            theirs.name,
            config.objective,
        ):
            raise ParameterError(
                f"init_model has the objective {theirs.name}, whose outputs are not those of "
                f"{config.objective}. Train a new model."
            )
        forest = init.copy()
        forest.baseline = None
    forest.schema = data.schema
    forest.feature_infos = _feature_infos(data, config.min_data_in_leaf / max(total_rows, 1))
    return forest


def record_settings(forest: Forest, config: Config, objective: Objective | None) -> None:
    # Under a custom objective predictions are raw scores, whatever trained the earlier rounds.
    forest.objective = "" if objective is None else objective.model_text
    forest.monotone_constraints = list(config.monotone_constraints)
    forest.parameters = config.model_parameters()
    if config.deterministic:  # it changes nothing here, but does if LightGBM goes on training
        forest.parameters["deterministic"] = "1"


def _check_fit(init: Forest, data: BinnedData, outputs: int, averages: bool) -> None:
    for what, theirs, ours in (
        ("features", init.num_features, data.num_features),
        ("classes (num_class) or outputs", init.trees_per_round, outputs),
    ):
        if theirs != ours:
            raise ParameterError(f"init_model has {theirs} {what}, but this training has {ours}.")
    if init.average_output != averages:
        raise ParameterError(
            "A random forest averages its trees and a boosted model adds them, so neither can "
            'continue the other. Set boosting="rf" for both or for neither.'
        )


def _feature_infos(data: BinnedData, least_density: float) -> list[str]:
    infos, bins, used = ["none"] * data.num_features, data.bins, data.bins_in_use > 0
    for index in np.flatnonzero(used & bins.categorical).tolist():
        infos[index] = ":".join(["-1", *(str(int(code)) for code in bins.of(index).tolist())])
    if data.num_features > _MOST_DESCRIBED:
        used &= bins.density >= least_density
    numeric = np.flatnonzero(used & ~bins.categorical)
    for index, low, high in zip(numeric.tolist(), *bins.ranges[numeric].T.tolist(), strict=True):
        infos[index] = f"[{low:.17g}:{high:.17g}]"
    return infos
