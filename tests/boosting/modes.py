"""The objectives and modes that the CPU, CUDA, distributed and digest tests all run.

A mode is the parameters that switch on one way of boosting, or one restriction. They suit a table
with the columns of `mixed_table`, and each takes effect within three rounds.
"""

from pathlib import Path

import numpy as np

FILES = Path(__file__).parent / "files"
DIRECTIONS = [1, -1, 1, 0, 0, 1] + [0] * 6

RANKING = ["lambdarank", "rank_xendcg"]
PERCENTILE = ["regression_l1", "quantile", "mape"]
MULTICLASS = ["multiclass", "multiclassova"]
POSITIVE = ["poisson", "gamma", "tweedie"]
CROSS_ENTROPY = ["cross_entropy", "cross_entropy_lambda"]
OBJECTIVES = [
    *["regression", "huber", "fair", *POSITIVE, *PERCENTILE],
    *["binary", *MULTICLASS, *CROSS_ENTROPY, *RANKING],
]
# Jobs that LightGBM does not have. The functions below take their names for objectives.
OUTPUTS = {
    "targets": {"objective": "regression"},
    "median_targets": {"objective": "regression_l1"},
    "labels": {"objective": "binary"},
    "quantiles": {"objective": "quantile", "alpha": [0.1, 0.5, 0.55, 0.9]},
    "normal": {"objective": "normal"},
    "cox": {"objective": "cox"},
    "cox_breslow": {"objective": "cox", "cox_ties": "breslow"},
    "aft": {"objective": "aft"},
    "aft_logistic": {"objective": "aft", "aft_distribution": "logistic", "aft_scale": 0.7},
    "aft_bounds": {"objective": "aft", "aft_distribution": "extreme"},
}
SHARED = {"tree_output": "shared"}
SHAREABLE = ["multiclass", "targets", "median_targets", "labels", "quantiles", "normal"]

MODES = {
    "plain": {},
    "bagging": {"bagging_fraction": 0.6, "bagging_freq": 3, "feature_fraction": 0.7},
    "balanced": {"pos_bagging_fraction": 0.5, "neg_bagging_fraction": 0.8, "bagging_freq": 1},
    "goss": {"data_sample_strategy": "goss", "learning_rate": 0.5},
    "unbalanced": {"is_unbalance": True},
    "dart": {"boosting": "dart", "drop_rate": 0.6, "skip_drop": 0.1},
    "dart_uniform": {
        "boosting": "dart",
        "drop_rate": 0.5,
        "skip_drop": 0,
        "uniform_drop": True,
        "xgboost_dart_mode": True,
    },
    "forest": {"boosting": "rf", "bagging_fraction": 0.6, "bagging_freq": 1},
    "hessian_counts": {"count_rows_by_hessian": True, "min_data_in_leaf": 60},
    "by_node": {"feature_fraction_bynode": 0.5},
    "extra_trees": {"extra_trees": True},
    "smoothing": {"path_smooth": 20, "max_delta_step": 1.5, "lambda_l1": 1, "lambda_l2": 3},
    "monotone": {"monotone_constraints": DIRECTIONS, "monotone_penalty": 1.5},
    "monotone_intermediate": {
        "monotone_constraints": DIRECTIONS,
        "monotone_constraints_method": "intermediate",
        "num_leaves": 20,
    },
    "monotone_advanced": {
        "monotone_constraints": DIRECTIONS,
        "monotone_constraints_method": "advanced",
        "num_leaves": 20,
    },
    "interactions": {"interaction_constraints": [[0, 2], [1, 3, 4], [0, 5, 6]]},
    "linear": {"linear_tree": True, "linear_lambda": 0.1},
    "forced": {"forcedsplits_filename": str(FILES / "splits.json")},
    "forced_bins": {"forcedbins_filename": str(FILES / "bins.json")},
    "bins_by_feature": {"max_bin_by_feature": [400, 7] + [30] * 10},
    "penalties": {"feature_contri": [0.3, 1, 0.5] + [1] * 9},
    "split_cost": {"cegb_penalty_split": 0.02},
    "feature_costs": {
        "cegb_penalty_feature_coupled": [5, 20, 5, 30] + [10] * 8,
        "cegb_penalty_feature_lazy": [0.01, 0.02, 0, 0.01] + [0] * 8,
    },
    "quantized": {"use_quantized_grad": True},
    "quantized_renewed": {"use_quantized_grad": True, "quant_train_renew_leaf": True},
    "sampled_bins": {"bin_construct_sample_cnt": 500},
    "zero_as_missing": {"zero_as_missing": True},
    "no_missing": {"use_missing": False},
}


def objective_params(objective):
    if objective in OUTPUTS:
        return OUTPUTS[objective]
    return {"objective": objective} | ({"num_class": 3} if objective in MULTICLASS else {})


def label_for(objective, signal):
    """Labels that the objective accepts, made by arithmetic that is the same on any machine."""
    positive = np.where(signal > 0, 1 + signal / 2, 1 / (1 + np.abs(signal) / 2))
    turn = np.arange(len(signal)) % 7
    if objective in ("targets", "median_targets", "labels"):
        columns = np.column_stack([signal, 1000 * positive - 1500, np.abs(signal - 1) - 1])
        columns = (columns > 0).astype(float) if objective == "labels" else columns
        return np.where((turn[:, None] == [1, 2, 3]) | (turn[:, None] == 6), np.nan, columns)
    if objective.startswith(("cox", "aft")):
        time = np.ceil(20 / positive) / 4
        if objective == "aft_bounds":
            return time[:, None] * np.array([[1, 1], [0, 2], [0.5, np.inf], [0.5, 1.5]])[turn % 4]
        return np.column_stack([np.where(turn < 5, time, time / 2), turn < 5])
    if objective in POSITIVE:
        return positive
    if objective in CROSS_ENTROPY:
        return positive / (1 + positive)
    if objective in MULTICLASS + RANKING:
        return np.digitize(signal, [0, 2]).astype(float)
    return (signal > 1).astype(float) if objective == "binary" else signal
