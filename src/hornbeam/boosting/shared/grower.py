"""A round of shared trees, from the gradients to the scores."""

import math

import numpy as np

from hornbeam.boosting.growth.assemble import GrownTree
from hornbeam.boosting.growth.grower import Grower
from hornbeam.boosting.leaves import linear_terms, step_limit
from hornbeam.boosting.linear.fit import fit_linear_leaves
from hornbeam.boosting.modes import Boosting
from hornbeam.boosting.monotone import enforce_monotone
from hornbeam.boosting.objectives import Objective
from hornbeam.boosting.scores import Scores
from hornbeam.boosting.shared.projection import balancing_factors, choose_direction, combine
from hornbeam.boosting.shared.sums import sums_by_leaf
from hornbeam.boosting.shared.values import trees_from_sums
from hornbeam.boosting.statistics.leaf_rows import list_by_leaf
from hornbeam.comm import Communicator
from hornbeam.model.tree import Tree
from hornbeam.runtime.kernel import Array
from hornbeam.runtime.pool import thread_count

# The splits were not chosen for any one output, which may have almost no curvature in a leaf. So a
# Newton step in a logarithm, or in log odds, is kept to this much before it is shrunk.
_LARGEST_NEWTON_STEP = 4.0


class SharedGrower:
    """Grows one structure on a projection of the gradients, and fills it for every output.

    The result is a `Tree` for each output. They hold the very same arrays of splits.
    """

    def __init__(
        self,
        grower: Grower,
        scores: Scores,
        mode: Boosting,
        objective: Objective | None,
        comm: Communicator,
    ) -> None:
        self._grower, self._scores, self._mode = grower, scores, mode
        self._objective, self._comm = objective, comm
        shape = scores.backend.read_scores(0).shape
        self._factors = balancing_factors(mode.config, objective, shape, comm)

    def next_trees(self, round: int) -> list[Tree]:
        """Grow the round's trees and add them to every set's scores."""
        scores, backend, config = self._scores, self._scores.backend, self._mode.config
        grad, hess = backend.read_gradients()
        grown = self._grow(grad, hess, round)
        if grown is None:
            leaf = Tree.constant(0.0, int(self._grower.tables.nodes["count"][0]))
            return self._add_singly([leaf] * len(grad))
        scores.remember(grown.tree, grown.binned)
        reached, in_bag = backend.find_leaves(0, grown.binned), backend.read_selection()
        trees = self._fill(grown.tree, np.where(in_bag, reached, np.int32(-1)), grad, hess, round)
        if config.linear_tree:
            comm, threads = self._comm, thread_count(config.num_threads)
            terms = linear_terms(grown.tree, round)
            design = scores.design_for(grown.tree, terms, reached, in_bag, comm)
            settings = config.linear_lambda, step_limit(config, self._objective), comm, threads
            return self._add_singly(
                [
                    fit_linear_leaves(tree, design, (own_grad, own_hess), *settings)
                    for tree, own_grad, own_hess in zip(trees, grad, hess, strict=True)
                ]
            )
        trees = [self._mode.settle(tree, output) for output, tree in enumerate(trees)]
        binned = grown.binned._replace(leaf_values=np.array([tree.leaf_value for tree in trees]))
        for part in range(len(scores.parts)):
            backend.add_shared_tree(part, binned, None if part else reached)
        return trees

    def _grow(self, grad: Array, hess: Array, round: int) -> GrownTree | None:
        """The projection takes the place of the first output's gradients while the tree grows."""
        backend, config = self._scores.backend, self._mode.config
        direction = choose_direction(config, len(grad), round)
        threads = thread_count(config.num_threads)
        first = grad[:1].copy(), hess[:1].copy()
        backend.write_gradients(
            combine(grad, direction * self._factors[0], threads),
            combine(hess, direction * direction * self._factors[1], threads),
        )
        grown = self._grower.grow(round, 0)
        backend.write_gradients(*first)
        return grown

    def _fill(
        self, structure: Tree, leaves: Array, grad: Array, hess: Array, round: int
    ) -> list[Tree]:
        config, objective = self._mode.config, self._objective
        threads = thread_count(config.num_threads)
        sums = sums_by_leaf(grad, hess, leaves, structure.num_leaves, round, self._comm, threads)
        trees = trees_from_sums(structure, sums, self._step_limit(), config)
        if objective is not None and objective.renews_leaves:
            listed = list_by_leaf(leaves, structure.num_leaves, threads)
            for output, tree in enumerate(trees):
                own, fitted = objective.of_output(output), self._mode.fitted_scores(output)
                values = own.renew_leaves(listed, tree.num_leaves, fitted, threads)
                tree.leaf_value = np.where(np.isnan(values), 0.0, values)
        return [enforce_monotone(tree, config.monotone_constraints) for tree in trees]

    def _step_limit(self) -> float:
        config, objective = self._mode.config, self._objective
        if config.max_delta_step > 0:
            return config.max_delta_step
        if objective is None or objective.largest_step == math.inf:
            return math.inf
        slope = config.sigmoid if config.spec.takes_slope else 1.0
        return min(_LARGEST_NEWTON_STEP / slope, objective.largest_step / config.learning_rate)

    def _add_singly(self, trees: list[Tree]) -> list[Tree]:
        trees = [self._mode.settle(tree, output) for output, tree in enumerate(trees)]
        for output, tree in enumerate(trees):
            self._scores.add_everywhere(output, tree)
        return trees
