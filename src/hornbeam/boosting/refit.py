"""New leaf values for an existing forest's splits, from new data."""

from dataclasses import replace

import numpy as np

from hornbeam.boosting.leaves import newton_steps
from hornbeam.boosting.linear import fit_linear_leaves
from hornbeam.boosting.monotone import enforce_monotone
from hornbeam.boosting.objectives import make_objective
from hornbeam.boosting.scores import leaves_of
from hornbeam.columns.source import FeatureSource
from hornbeam.comm import Communicator
from hornbeam.data.targets import Targets
from hornbeam.errors import ParameterError
from hornbeam.model.forest import Forest
from hornbeam.model.scoring.predict import add_raw_scores
from hornbeam.model.tree import LinearLeaves, Tree
from hornbeam.params import Config
from hornbeam.runtime.pool import thread_count
from hornbeam.tasks.catalogue import LinkFunction

_LOGARITHMIC = LinkFunction.EXP, LinkFunction.EXP_OF_SECOND


def refit(
    forest: Forest, source: FeatureSource, targets: Targets, config: Config, comm: Communicator
) -> Forest:
    """Each leaf keeps `refit_decay_rate` of its value and takes the rest from the new rows."""
    objective, threads = make_objective(config, targets, comm), thread_count(config.num_threads)
    if objective is None or objective.trees_per_round != forest.trees_per_round:
        raise ParameterError(f"Objective {config.objective} does not fit this model.")
    outputs, result = forest.trees_per_round, forest.copy()
    result.state.pop("dart", None)
    # As in LightGBM, the first trees take a full step from zero. That would overflow a logarithmic
    # score, and a random forest's trees each hold the starting score, so those two begin from it.
    start = np.zeros(outputs)
    needs_start = forest.average_output or config.spec.link in _LOGARITHMIC
    if needs_start and config.boost_from_average and targets.init_score is None:
        start = objective.start_scores()
    scores = (
        np.zeros((outputs, targets.num_rows))
        if targets.init_score is None
        else targets.init_score.copy()
    )
    grad, hess = np.empty((2, *scores.shape))
    for round in range(forest.num_rounds):
        bias = start * (round == 0 or forest.average_output)
        fitted = scores + bias[:, None]
        objective.gradients(fitted, grad, hess, round, threads)
        places = slice(round * outputs, (round + 1) * outputs)
        for output, old in enumerate(forest.trees[places]):
            leaves = leaves_of(old, source, threads)
            if targets.weight is not None:
                leaves[targets.weight == 0] = -1
            gradients = grad[output], hess[output]
            if objective.renews_leaves:
                steps = objective.of_output(output).renew_leaves(
                    leaves, old.num_leaves, fitted[output], threads
                )
            else:
                steps = newton_steps(gradients, leaves, old.num_leaves, config, comm, threads)
            new = replace(old, leaf_value=np.nan_to_num(steps), linear=None)
            if old.linear is not None:
                terms = [
                    own.tolist() for own in np.split(old.linear.features, old.linear.offsets[1:-1])
                ]
                new = fit_linear_leaves(
                    new, terms, source, leaves, gradients, config.linear_lambda, comm, threads
                )
            # A tree that holds the starting score records 1 in place of its learning rate.
            rate = (
                config.learning_rate
                if bias[output] and not forest.average_output
                else old.shrinkage
            )
            new = _blend(old, new.scaled(rate).shifted(bias[output]), config.refit_decay_rate)
            result.trees[places.start + output] = enforce_monotone(new, forest.monotone_constraints)
        if not forest.average_output:
            add_raw_scores(result.trees[places], outputs, source, scores, threads)
    return result


def _blend(old: Tree, new: Tree, decay: float) -> Tree:
    blended = replace(old, leaf_value=decay * old.leaf_value + (1 - decay) * new.leaf_value)
    if old.linear is None or new.linear is None:
        return blended
    before, after = old.linear, new.linear
    coefficients = decay * before.coefficients
    for leaf in range(old.num_leaves):
        own = before.features[before.offsets[leaf] : before.offsets[leaf + 1]].tolist()
        for term in range(after.offsets[leaf], after.offsets[leaf + 1]):
            place = before.offsets[leaf] + own.index(after.features[term])
            coefficients[place] += (1 - decay) * after.coefficients[term]
    constant = decay * before.constant + (1 - decay) * after.constant
    linear = LinearLeaves(constant, before.offsets, before.features, coefficients)
    return replace(blended, linear=linear)
