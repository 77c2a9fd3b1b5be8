"""Leaf values that are worked out from a tree's rows after it has been grown."""

import math
from dataclasses import replace

import numpy as np

from hornbeam.boosting.linear.design import Design, make_design
from hornbeam.boosting.linear.fit import fit_linear_leaves
from hornbeam.boosting.linear.terms import Terms, path_terms
from hornbeam.boosting.monotone import enforce_monotone
from hornbeam.boosting.objectives import Objective
from hornbeam.boosting.scores import Scores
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
    if limit == math.inf or np.abs(tree.leaf_value).max() <= limit:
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
    leaves = reached if in_bag.all() else (reached + 1) * in_bag - 1
    values = tree.leaf_value
    if objective is not None and objective.renews_leaves:
        values = objective.of_output(output).renew_leaves(leaves, tree.num_leaves, fitted, threads)
    elif config.use_quantized_grad and config.quant_train_renew_leaf:
        gradients = np.stack([each[output] for each in backend.read_gradients()])
        grad, hess = leaf_sums(gradients, leaves, tree.num_leaves, comm, threads)
        values = newton_steps(grad, hess, config, config.lambda_l2)
    tree = replace(tree, leaf_value=np.where(np.isnan(values), tree.leaf_value, values))
    if not config.linear_tree:
        return enforce_monotone(tree, config.monotone_constraints)
    design = design_of(tree, round, reached, in_bag, scores, comm, threads)
    grad, hess = backend.read_gradients()
    limit, tree = step_limit(config, objective), bound_steps(tree, config, objective)
    return fit_linear_leaves(
        tree, design, (grad[output], hess[output]), config.linear_lambda, limit, comm, threads
    )


def design_of(
    tree: Tree,
    round: int,
    reached: Array,
    in_bag: Array,
    scores: Scores,
    comm: Communicator,
    threads: int,
) -> Design:
    """What to fit a new tree's linear leaves to. `reached` is the leaf of each training row."""
    # As in LightGBM, the first round's leaves are constant.
    terms = path_terms(tree) if round else Terms.none(tree.num_leaves)
    weight = scores.parts[0].targets.weight
    design = make_design(scores.raw_features, terms, reached, in_bag, weight, comm, threads)
    scores.remember_design(tree, design)
    return design
