"""Material for tests: random trees that use every corner of the format, and LightGBM's models."""

import functools
from dataclasses import replace

import lightgbm
import numpy as np

from hornbeam.columns.features import as_features
from hornbeam.columns.schema import Schema
from hornbeam.model.forest import Forest
from hornbeam.model.scoring.predict import predict
from hornbeam.model.tree import ZERO_THRESHOLD, Tree

EDGES = [0.0, -0.0, 1e-40, -1e-40, ZERO_THRESHOLD, -ZERO_THRESHOLD, 2e-35, np.inf, -np.inf, 1e300]


def random_values(random, shape, extra=()):
    """Ties with thresholds, category codes and edge cases are all common."""
    choices = [
        random.normal(size=shape).round(3),
        random.integers(-2, 100, shape),
        random.choice([*EDGES, -0.5, -1.0, 31.9, 32.0, 2.0**32 + 1, *extra], shape),
    ]
    return np.choose(random.choice(3, shape, p=[0.6, 0.25, 0.15]), choices)


def random_rows(random, count, width):
    return random_values(random, (count, width), extra=[np.nan] * 6)


def random_tree(random, num_leaves, width, categorical=0.3, chain=False):
    splits = num_leaves - 1
    if not splits:
        return Tree.constant(random.normal(), 10)
    children = np.zeros((splits, 2), np.int32)
    home = {}
    for split in range(splits):
        leaf = split if chain else int(random.integers(split + 1))
        if split:
            children[home[leaf]] = split
        children[split] = ~leaf, ~(split + 1)
        home[leaf], home[split + 1] = (split, 0), (split, 1)
    leaf_count = random.integers(0, 20, num_leaves)
    internal_count = np.zeros(splits, np.int64)
    for split in reversed(range(splits)):
        internal_count[split] = sum(
            internal_count[c] if c >= 0 else leaf_count[~c] for c in children[split]
        )
    is_set = random.random(splits) < categorical
    threshold = random_values(random, splits)
    threshold[is_set] = np.arange(is_set.sum())
    boundaries = np.cumsum([0, *random.integers(0, 4, is_set.sum())], dtype=np.int32)
    return Tree(
        split_feature=random.integers(0, width, splits, np.int32),
        split_gain=random.random(splits),
        threshold=threshold,
        decision_type=(2 * random.integers(0, 6, splits) + is_set).astype(np.int8),
        left_child=children[:, 0].copy(),
        right_child=children[:, 1].copy(),
        leaf_value=random.normal(size=num_leaves) * 10.0 ** random.integers(-3, 2),
        leaf_weight=random.random(num_leaves),
        leaf_count=leaf_count,
        internal_value=random.normal(size=splits),
        internal_weight=random.random(splits),
        internal_count=internal_count,
        cat_boundaries=boundaries,
        cat_threshold=random.integers(0, 2**32, boundaries[-1], np.uint32),
        shrinkage=random.random(),
    )


def renumbered(random, tree):
    """The same tree with its splits in any order, so that children may precede their parents."""
    old = np.append(0, 1 + random.permutation(tree.num_leaves - 2))
    new = np.argsort(old).astype(np.int32)
    moved = ("split_feature", "threshold", "decision_type", "internal_count")
    arrays = {name: getattr(tree, name)[old] for name in moved}
    for name in ("left_child", "right_child"):
        child = getattr(tree, name)[old]
        arrays[name] = np.where(child < 0, child, new[np.maximum(child, 0)])
    return replace(tree, **arrays)


def forest_of(trees, width, classes=1, **others):
    return Forest(
        trees=trees,
        trees_per_round=classes,
        num_class=classes,
        schema=Schema.numbered(width),
        **others,
    )


def predicted(forest, data, kind="raw", **options):
    return predict(forest, as_features(data, schema=forest.schema), kind=kind, **options)


@functools.cache
def table():
    """Feature 0 is a category, 1 has gaps, 2 is mostly zero and 5 is constant."""
    random = np.random.default_rng(0)
    x = random.normal(size=(900, 6))
    x[:, 0] = random.integers(0, 45, len(x))
    x[:, 2] *= random.random(len(x)) < 0.4
    x[:, 5] = 1
    signal = np.sin(x[:, 0]) + x[:, 1] + x[:, 2] * x[:, 3] + 0.3 * x[:, 4]
    x[random.random(len(x)) < 0.2, 1] = np.nan
    x[random.random(len(x)) < 0.05, 0] = np.nan
    return x, signal


REGRESSIONS = "regression regression_l1 huber fair quantile mape poisson gamma tweedie".split()  # noqa: SIM905
MODELS = {
    **{name: {"objective": name} for name in REGRESSIONS},
    "sqrt": {"objective": "regression_l1", "reg_sqrt": True},
    "binary": {"objective": "binary", "sigmoid": 0.7},
    "multiclass": {"objective": "multiclass", "num_class": 3},
    "multiclassova": {"objective": "multiclassova", "num_class": 3, "sigmoid": 2},
    "cross_entropy": {"objective": "cross_entropy"},
    "cross_entropy_lambda": {"objective": "cross_entropy_lambda"},
    "lambdarank": {"objective": "lambdarank"},
    "rank_xendcg": {"objective": "rank_xendcg"},
    "custom": {"objective": lambda scores, data: (scores - data.get_label(), np.ones(len(scores)))},
    "forest": {"objective": "binary", "boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.6},
    "dart": {"boosting": "dart", "drop_rate": 0.5},
    "linear": {"linear_tree": True},
    "linear multiclass": {"linear_tree": True, "objective": "multiclass", "num_class": 3},
    "zero as missing": {"zero_as_missing": True},
    "no missing": {"use_missing": False},
    "monotone": {"monotone_constraints": [0, 1, 0, 0, -1, 0]},
    "deep": {"num_leaves": 300, "min_data_in_leaf": 1},
    "no split": {"min_data_in_leaf": 1000},
}


@functools.cache
def lightgbm_model(name):
    """As read back from its text, in which LightGBM rounds gains and inner values."""
    x, signal = table()
    params = {"num_leaves": 9, "min_data_per_group": 5, "num_threads": 1, "verbose": -1}
    params |= MODELS[name]
    objective, group = str(params.get("objective")), None
    if objective.startswith(("binary", "cross")):
        label = signal > 0
    elif objective.startswith(("multi", "lambdarank", "rank")):
        label = np.digitize(signal, [-0.7, 0.7])
        group = None if "multi" in objective else [30] * 30
    else:
        label = np.exp(signal / 3) if objective in REGRESSIONS[-3:] else signal
    data = lightgbm.Dataset(x, label, group=group, categorical_feature=[0])
    return lightgbm.Booster(model_str=lightgbm.train(params, data, 6).model_to_string())
