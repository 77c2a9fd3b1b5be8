"""The parameters of tree growth, turned into the records that kernels read."""

import math
from collections.abc import Sequence

import numpy as np

from hornbeam.backends.records import RULES, feature_table
from hornbeam.data.binned import BinnedData
from hornbeam.errors import ParameterError
from hornbeam.params import Config
from hornbeam.runtime.kernel import Array
from hornbeam.runtime.portable_math import exp_of

# What is left of a gain at a depth where monotone_penalty forbids the split if any other will do.
_ALMOST_NOTHING = 1e-15


def per_feature(name: str, values: Sequence[float], data: BinnedData, default: float) -> Array:
    subset = data.subset
    if values and len(values) != subset.table_width:
        raise ParameterError(
            f"{name} has {len(values)} values, but the data has {subset.table_width} features. "
            "Give one for each."
        )
    if not values:
        return np.full(data.num_features, default)
    own: Array = np.array(values, np.float64)[subset.numbers]
    return own


def fewest_rows(config: Config) -> int:
    """In any leaf."""
    return 1 if config.count_rows_by_hessian else max(config.min_data_in_leaf, 1)


def make_rules(config: Config) -> Array:
    rules = np.zeros(1, RULES)
    rules["l1"], rules["l2"] = config.lambda_l1, config.lambda_l2
    rules["min_gain"] = config.min_gain_to_split
    rules["min_count"] = fewest_rows(config)
    if config.count_rows_by_hessian:
        # The estimate is rounded to the nearest count.
        rules["min_hessian_rows"] = max(config.min_data_in_leaf - 0.5, 0)
    rules["min_hessian"] = max(config.min_sum_hessian_in_leaf, 0 if config.lambda_l2 else 1e-300)
    # A count of rows is divided by it, and must stay finite.
    smooths = config.path_smooth > _ALMOST_NOTHING
    rules["path_smooth"] = config.path_smooth if smooths else 0
    rules["constrained"] = config.max_delta_step > 0 or smooths or any(config.monotone_constraints)
    same_names = "max_delta_step extra_trees cat_l2 cat_smooth min_data_per_group"
    for name in (*same_names.split(), "max_cat_threshold", "max_cat_to_onehot"):
        rules[name] = getattr(config, name)
    return rules


def make_features(config: Config, data: BinnedData) -> Array:
    features = feature_table(data.bins)
    features["number"] = data.subset.numbers
    features["factor"] = per_feature("feature_contri", config.feature_contri, data, 1.0)
    features["monotone"] = per_feature("monotone_constraints", config.monotone_constraints, data, 0)
    for index in np.flatnonzero(features["monotone"] * features["categorical"])[:1]:
        raise ParameterError(
            f"monotone_constraints constrains {data.schema.names[index]!r}, which is categorical "
            "and has no order. Give it 0, or pass the column as numbers."
        )
    return features


def monotone_factors(penalty: float) -> Array:
    """By depth, what `monotone_penalty` leaves of a gain. The last holds for all greater depths."""
    if penalty == 0:
        return np.ones(1)
    whole = min(math.floor(penalty), 1 << 17)
    at_root = penalty if penalty <= 1 else exp_of((penalty % 1) * 0.6931471805599453)
    shift = 0 if penalty <= 1 else whole - 1
    taken = np.ldexp(at_root, np.minimum(shift - np.arange(whole + 60), 1))
    factors: Array = np.maximum(1 - taken, _ALMOST_NOTHING)
    return factors
