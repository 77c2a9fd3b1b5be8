"""Parameters that switch on each way of boosting and each restriction, for `mixed_table`."""

from pathlib import Path

FILES = Path(__file__).parent / "files"
DIRECTIONS = [1, -1, 1, 0, 0, 1] + [0] * 6

MODES = {
    "plain": {},
    "bagging": {"bagging_fraction": 0.6, "bagging_freq": 3, "feature_fraction": 0.7},
    "balanced": {"pos_bagging_fraction": 0.5, "neg_bagging_fraction": 0.8, "bagging_freq": 1},
    "goss": {"data_sample_strategy": "goss", "learning_rate": 0.3},
    "dart": {"boosting": "dart", "drop_rate": 0.3, "skip_drop": 0.2},
    "dart_uniform": {"boosting": "dart", "uniform_drop": True, "xgboost_dart_mode": True},
    "forest": {"boosting": "rf", "bagging_fraction": 0.6, "bagging_freq": 1},
    "by_node": {"feature_fraction_bynode": 0.5},
    "extra_trees": {"extra_trees": True},
    "smoothing": {"path_smooth": 20, "max_delta_step": 1.5, "lambda_l1": 1, "lambda_l2": 3},
    "monotone": {"monotone_constraints": DIRECTIONS, "monotone_penalty": 1.5},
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
    "quantized": {"use_quantized_grad": True, "quant_train_renew_leaf": True},
    "zero_as_missing": {"zero_as_missing": True},
    "no_missing": {"use_missing": False},
}
