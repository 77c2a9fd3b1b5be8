"""Leaf values that are worked out from a tree's rows after it has been grown."""

import math
from dataclasses import replace

import numpy as np

from hornbeam.boosting.growth.assemble import GrownTree
from hornbeam.boosting.linear.fit import fit_linear_leaves
from hornbeam.boosting.linear.terms import Terms, path_terms
from hornbeam.boosting.monotone import enforce_monotone
from hornbeam.boosting.objectives import Objective
from hornbeam.boosting.scores import Scores
from hornbeam.boosting.statistics.leaf_rows import count_rows
from hornbeam.boosting.statistics.leaf_sums import leaf_sums
from hornbeam.comm import Communicator
from hornbeam.model.tree import Tree
from hornbeam.params import Config
from hornbeam.runtime.kernel import Array
from hornbeam.runtime.pool import thread_count


def newton_steps(grad: Array, hess: Array, config: Config, l2: Array | float) -> Array:
    """Outputs from sums of gradients and hessians; NaN where there is no curvature."""
    shrunk = grad - np.clip(grad, -config.lambda_l1, config.lambda_l1)
    steps = np.divide(-shrunk, hess + l2, out=np.full(len(grad), np.nan), where=hess > 0)
    limit = config.max_delta_step if config.max_delta_step > 0 else np.inf
    return np.clip(steps, -limit, limit)  # type: ignore[no-any-return]


def step_limit(config: Config, objective: Objective | None) -> float:
    """The objective's `largest_step` as a limit on leaf values that are yet to be shrunk."""
    if objective is None or config.max_delta_step > 0 or config.boosting == "rf":
        return math.inf
    return min(objective.largest_step / config.learning_rate, config.spec.largest_newton_step)


def bound_steps(tree: Tree, config: Config, objective: Objective | None) -> Tree:
    limit = step_limit(config, objective)
    if limit == math.inf or max(map(abs, tree.leaf_value.tolist())) <= limit:
        return tree
    return replace(tree, leaf_value=np.clip(tree.leaf_value, -limit, limit))


def _renews_leaves(config: Config, objective: Objective | None) -> bool:
    by_objective = objective is not None and objective.renews_leaves
    return by_objective or (config.use_quantized_grad and config.quant_train_renew_leaf)


def revises_leaves(config: Config, objective: Objective | None) -> bool:
    return config.linear_tree or _renews_leaves(config, objective)


def takes_only_quantiles(config: Config, objective: Objective) -> bool:
    """Whether that is all that `revise_leaves` does."""
    return objective.renews_leaves and not (config.linear_tree or any(config.monotone_constraints))


def takes_only_linear_models(config: Config, objective: Objective) -> bool:
    """Whether that is all that `revise_leaves` does."""
    return config.linear_tree and not _renews_leaves(config, objective)


def revise_leaves(
    grown: GrownTree,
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
    tree, rows = grown.tree, scores.selected_rows(grown.tree, grown.leaf_nodes)
    if objective is not None and objective.renews_leaves:
        values = objective.of_output(output).renew_leaves(rows, tree.num_leaves, fitted, threads)
        tree = _with_values(tree, values)
    elif config.use_quantized_grad and config.quant_train_renew_leaf:
        gradients = np.stack([each[output] for each in backend.read_gradients()])
        grad, hess = leaf_sums(gradients, rows, tree.num_leaves, comm, threads)
        tree = _with_values(tree, newton_steps(grad, hess, config, config.lambda_l2))
    if not config.linear_tree:
        return enforce_monotone(tree, config.monotone_constraints)
    terms = linear_terms(tree, round)
    if count_rows(rows) == len(fitted):
        design = scores.design_for(tree, terms, rows, None, comm)
    else:
        leaves, in_bag = scores.find_leaves(tree), backend.read_selection()
        design = scores.design_for(tree, terms, leaves, in_bag, comm)
    grad, hess = backend.read_gradients()
    limit, tree = step_limit(config, objective), bound_steps(tree, config, objective)
    return fit_linear_leaves(
        tree, design, (grad[output], hess[output]), config.linear_lambda, limit, comm, threads
    )


def _with_values(tree: Tree, values: Array) -> Tree:
    """A leaf whose new value is NaN keeps the one it has."""
    np.copyto(values, tree.leaf_value, where=np.isnan(values))
    tree = tree.copy()
    tree.leaf_value = values
    return tree


def linear_terms(tree: Tree, round: int) -> Terms:
    """As in LightGBM, the first round's leaves are constant."""
    return path_terms(tree) if round else Terms.none(tree.num_leaves)
