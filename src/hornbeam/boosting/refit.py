"""New leaf values for an existing forest's splits, from new data."""

from dataclasses import replace

import numpy as np

from hornbeam.boosting.leaves import bound_steps, newton_steps, step_limit
from hornbeam.boosting.linear.design import make_design
from hornbeam.boosting.linear.fit import fit_linear_leaves
from hornbeam.boosting.linear.raw_features import raw_features
from hornbeam.boosting.linear.terms import terms_of
from hornbeam.boosting.monotone import enforce_monotone
from hornbeam.boosting.objectives import make_objective
from hornbeam.boosting.objectives.cox import Cox
from hornbeam.boosting.scores import leaves_of
from hornbeam.boosting.statistics.leaf_sums import leaf_sums
from hornbeam.columns.source import FeatureSource
from hornbeam.comm import Communicator
from hornbeam.data.targets import Targets, has_init_score
from hornbeam.errors import ParameterError
from hornbeam.model.forest import Forest
from hornbeam.model.scoring.predict import add_raw_scores
from hornbeam.model.tree import CATEGORICAL, LinearLeaves, Tree
from hornbeam.params import Config
from hornbeam.runtime.kernel import Array
from hornbeam.runtime.pool import thread_count


def refit(
    forest: Forest, source: FeatureSource, targets: Targets, config: Config, comm: Communicator
) -> Forest:
    """Each leaf keeps `refit_decay_rate` of its value and takes the rest from the new rows."""
    objective, threads = make_objective(config, targets, comm), thread_count(config.num_threads)
    if objective is None or objective.trees_per_round != forest.trees_per_round:
        raise ParameterError(f"Objective {config.objective} does not fit this model.")
    outputs, result = forest.trees_per_round, forest.copy()
    result.state.pop("dart", None)
    start = np.zeros(outputs)
    if config.boost_from_average and not has_init_score(targets, comm):
        start = objective.start_scores()
    scores = (
        np.zeros((outputs, targets.num_rows))
        if targets.init_score is None
        else targets.init_score.copy()
    )
    grad, hess = np.empty((2, *scores.shape))
    counted = np.ones(targets.num_rows, bool) if targets.weight is None else targets.weight > 0
    raw = raw_features(source) if any(tree.linear for tree in forest.trees) else None
    leaves_by_tree = leaves_of(forest.trees, source, threads)
    for round in range(forest.num_rounds):
        bias = start * (round == 0 or forest.average_output)
        fitted = scores + bias[:, None]
        objective.gradients(fitted, grad, hess, round, threads)
        places = slice(round * outputs, (round + 1) * outputs)
        for output, old in enumerate(forest.trees[places]):
            all_leaves = next(leaves_by_tree)
            leaves = np.where(counted, all_leaves, np.int32(-1))
            gradients = grad[output], hess[output]
            if objective.renews_leaves:
                steps = objective.of_output(output).renew_leaves(
                    leaves, old.num_leaves, fitted[output], threads
                )
            else:
                series = np.stack([*gradients, counted])
                sums = leaf_sums(series, leaves, old.num_leaves, comm, threads)
                steps = _steps_as_grown(old, sums, forest.feature_infos, config)
            new = replace(old, leaf_value=np.nan_to_num(steps), linear=None)
            new = bound_steps(new, config, objective)
            if forest.average_output and config.max_delta_step <= 0:
                new.leaf_value = objective.of_output(output).whole_steps(new.leaf_value)
            if raw is not None and old.linear is not None:
                terms = terms_of(old.linear)
                design = make_design(raw, terms, leaves, None, None, comm, threads)
                settings = config.linear_lambda, step_limit(config, objective), comm, threads
                new = fit_linear_leaves(new, design, gradients, *settings)
            # A tree that holds the starting score records 1 in place of its learning rate.
            rate = (
                config.learning_rate
                if bias[output] and not forest.average_output
                else old.shrinkage
            )
            new = _blend(old, new.scaled(rate).shifted(bias[output]), config.refit_decay_rate)
            new = enforce_monotone(new, forest.monotone_constraints)
            result.trees[places.start + output] = new
            if forest.average_output:
                continue
            if new.linear is None:
                scores[output] += new.leaf_value.take(all_leaves)
            else:
                add_raw_scores([new], 1, source, scores[output : output + 1], threads)
    if isinstance(objective, Cox):
        if forest.average_output:
            add_raw_scores(result.trees, outputs, source, scores, threads)
            scores /= max(forest.num_rounds, 1)
        result.baseline = objective.risk_sets.baseline(scores[0], forest.num_rounds)
    return result


def _steps_as_grown(tree: Tree, sums: Array, feature_infos: list[str], config: Config) -> Array:
    """Each leaf's output from its `sums` of gradients, hessians and rows, by the grower's rules."""
    # Nodes are indexed as children are spelled: the leaves count back from the end.
    splits, order = tree.num_leaves - 1, tree.preorder()
    sums = np.hstack([np.zeros((3, splits)), sums[:, ::-1]])
    l2 = np.full(sums.shape[1], config.lambda_l2)
    for node, parent, _ in order[:0:-1]:
        sums[:, parent] += sums[:, node]
        if tree.decision_type[parent] & CATEGORICAL:
            num_bins = feature_infos[tree.split_feature[parent]].count(":") + 1
            l2[node] += config.cat_l2 if num_bins > config.max_cat_to_onehot else 0
    steps = np.nan_to_num(newton_steps(sums[0], sums[1], config, l2))
    for node, parent, _ in order[1:] if config.path_smooth > 0 else ():
        rows, smoothing = sums[2, node], config.path_smooth
        steps[node] = (steps[node] * rows + steps[parent] * smoothing) / (rows + smoothing)
    return steps[splits:][::-1].copy()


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
