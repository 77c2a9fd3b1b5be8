"""Leaf values that are worked out from a tree's rows after it has been grown."""

from dataclasses import replace

import numpy as np

from hornbeam.boosting.linear import fit_linear_leaves, path_terms
from hornbeam.boosting.monotone import enforce_monotone
from hornbeam.boosting.objectives import Objective
from hornbeam.boosting.scores import Scores
from hornbeam.boosting.statistics.leaf_sums import leaf_sums
from hornbeam.comm import Communicator
from hornbeam.model.tree import Tree
from hornbeam.params import Config
from hornbeam.runtime.kernel import Array
from hornbeam.runtime.pool import thread_count


def newton_steps(
    gradients: tuple[Array, Array],
    leaf_of_row: Array,
    num_leaves: int,
    config: Config,
    comm: Communicator,
    threads: int,
) -> Array:
    """Each leaf's output from unrounded gradients; NaN for a leaf without rows or curvature."""
    grad, hess = leaf_sums(np.stack(gradients), leaf_of_row, num_leaves, comm, threads)
    shrunk = grad - np.clip(grad, -config.lambda_l1, config.lambda_l1)
    steps = np.divide(
        -shrunk, hess + config.lambda_l2, out=np.full(num_leaves, np.nan), where=hess > 0
    )
    limit = config.max_delta_step if config.max_delta_step > 0 else np.inf
    return np.clip(steps, -limit, limit)  # type: ignore[no-any-return]


def bound_steps(tree: Tree, config: Config, objective: Objective | None) -> Tree:
    """Keep the shrunk leaf values within the objective's `largest_step`."""
    if objective is None or config.max_delta_step > 0 or config.boosting == "rf":
        return tree
    limit = objective.largest_step / config.learning_rate
    if np.abs(tree.leaf_value).max() <= limit:
        return tree
    return replace(tree, leaf_value=np.clip(tree.leaf_value, -limit, limit))


def revises_leaves(config: Config, objective: Objective | None) -> bool:
    renewed = objective is not None and objective.renews_leaves
    return (
        renewed
        or config.linear_tree
        or (config.use_quantized_grad and config.quant_train_renew_leaf)
    )


def revise_leaves(
    tree: Tree,
    output: int,
    round: int,
    fitted: Array,
    config: Config,
    objective: Objective | None,
    scores: Scores,
    comm: Communicator,
) -> Tree:
    """`fitted` holds the training scores that the tree corrects."""
    backend, threads = scores.backend, thread_count(config.num_threads)
    reached, in_bag = scores.find_leaves(tree), backend.read_selection()
    leaves = np.where(in_bag, reached, np.int32(-1))
    grad, hess = backend.read_gradients()
    gradients, values = (grad[output], hess[output]), tree.leaf_value
    if objective is not None and objective.renews_leaves:
        values = objective.of_output(output).renew_leaves(leaves, tree.num_leaves, fitted, threads)
    elif config.use_quantized_grad and config.quant_train_renew_leaf:
        values = newton_steps(gradients, leaves, tree.num_leaves, config, comm, threads)
    tree = replace(tree, leaf_value=np.where(np.isnan(values), tree.leaf_value, values))
    if not config.linear_tree:
        return enforce_monotone(tree, config.monotone_constraints)
    return with_linear_leaves(tree, round, reached, in_bag, gradients, config, scores, comm)


def with_linear_leaves(
    tree: Tree,
    round: int,
    reached: Array,
    in_bag: Array,
    gradients: tuple[Array, Array],
    config: Config,
    scores: Scores,
    comm: Communicator,
) -> Tree:
    """`reached` is the leaf of each training row."""
    threads = thread_count(config.num_threads)
    # As in LightGBM, the first round's leaves are constant.
    terms = path_terms(tree) if round else [[] for _ in range(tree.num_leaves)]
    source, weight = scores.source(0), scores.parts[0].targets.weight
    reached = reached if weight is None else np.where(weight > 0, reached, np.int32(-1))
    return fit_linear_leaves(
        tree, terms, source, reached, gradients, config.linear_lambda, comm, threads, in_bag
    )
