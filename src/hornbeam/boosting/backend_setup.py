"""What a backend is told of a training, so that it can plan its memory and choose its kernels."""

import numpy as np

from hornbeam.backends.protocol import Setup
from hornbeam.boosting import sampling
from hornbeam.boosting.growth.fixed_point import rounding_limit
from hornbeam.boosting.growth.replay import max_nodes, useful_histograms
from hornbeam.boosting.objectives import Objective
from hornbeam.boosting.training_set import TrainingSet
from hornbeam.comm import Communicator
from hornbeam.data.targets import Targets
from hornbeam.errors import ParameterError
from hornbeam.params import Config
from hornbeam.runtime.kernel import Array
from hornbeam.runtime.pool import thread_count


def eligible_rows(targets: Targets, labelled: Array | None) -> Array | None:
    """Those with a weight and, if `labelled` is given, a label; None if that is all of them."""
    eligible = np.ones(targets.num_rows, bool) if targets.weight is None else targets.weight > 0
    if labelled is not None:
        eligible &= labelled.any(axis=0)
    return None if eligible.all() else eligible


def _expects_equal_hessians(config: Config, objective: Objective | None) -> bool:
    if objective is None or not objective.hessian_is_weight:
        return False
    weight = objective.weight
    alike = weight is None or np.all((weight == 0) | (weight == weight.max(initial=0)))
    return bool(alike) and config.data_sample_strategy != "goss"


def make_setup(
    config: Config,
    train: TrainingSet,
    eligible: Array | None,
    objective: Objective | None,
    outputs: int,
    max_splits: int,
    comm: Communicator,
) -> Setup:
    """Collective. `train` has only the features that the backend is to hold."""
    targets, balanced = train.targets, sampling.is_balanced(config)
    if balanced and targets.num_columns > 1:
        raise ParameterError(
            "pos_bagging_fraction and neg_bagging_fraction need a label of one column. "
            "Use bagging_fraction."
        )
    return Setup(
        data=train.data,
        outputs=outputs,
        keys=sampling.sampling_keys(config, targets, comm) if sampling.draws_rows(config) else None,
        eligible=eligible,
        positive=targets.label > 0 if balanced else None,
        max_nodes=max_nodes(max_splits),
        max_histograms=useful_histograms(max_splits),
        threads=thread_count(config.num_threads),
        device=config.gpu_device_id,
        rank=comm.local_rank,
        low_memory=config.low_memory,
        likely_limit=rounding_limit(config),
        equal_hessians=_expects_equal_hessians(config, objective),
        shares_histograms=comm.size > 1,
    )
