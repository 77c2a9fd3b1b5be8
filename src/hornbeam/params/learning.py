"""Declarations of the parameters that steer boosting and the growth of trees."""

# fmt: off

from dataclasses import dataclass

from hornbeam.params.declaration import Role, param, spellings
from hornbeam.params.names import OBJECTIVES


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Boosting:
    """Boosting"""

    objective: str = param(
        "regression", "The loss to minimise. In Python it may be a function.",
        "objective_type app application loss", choices=OBJECTIVES)
    boosting: str = param(
        "gbdt", "How trees combine: added, added with dropout, or averaged. `goss` means `gbdt` "
        "with `data_sample_strategy=goss`.", "boosting_type boost",
        choices=spellings("gbdt gbrt", "dart", "rf random_forest", "goss"))
    num_iterations: int = param(
        100, "Boosting rounds. A multiclass round grows one tree for each class.",
        "num_iteration n_iter num_tree num_trees num_round num_rounds nrounds num_boost_round "
        "n_estimators max_iter", within="[0, inf)")
    learning_rate: float = param(
        0.1, "Factor applied to every new tree.", "shrinkage_rate eta", within="(0, inf)")
    seed: int = param(
        0, "Sets the other seeds that are not given, except `data_random_seed`.",
        "random_seed random_state")
    early_stopping_round: int = param(
        0, "Stop after this many rounds with no better validation metric. 0 or less: never.",
        "early_stopping_rounds early_stopping n_iter_no_change")
    early_stopping_min_delta: float = param(
        0.0, "Smallest change that early stopping counts as better.", within="[0, inf)")
    first_metric_only: bool = param(False, "Early stopping watches the first metric alone.")
    use_quantized_grad: bool = param(
        False, "Round gradients to a few levels: a little faster, and half the traffic.")
    num_grad_quant_bins: int = param(4, "The number of those levels.", within="[2, 268435456]")
    stochastic_rounding: bool = param(True, "Round to those levels at random, without bias.")
    quant_train_renew_leaf: bool = param(False, "Take leaf values from the unrounded gradients.")
    refit_decay_rate: float = param(
        0.9, "Share of its old value that a leaf keeps in a refit.", within="[0, 1]")
    drop_rate: float = param(
        0.1, "DART: share of the earlier trees dropped in a round.", "rate_drop", within="[0, 1]")
    max_drop: int = param(50, "DART: most trees dropped in a round. 0 or less: no limit.")
    skip_drop: float = param(0.5, "DART: chance that a round drops nothing.", within="[0, 1]")
    xgboost_dart_mode: bool = param(False, "DART: rescale trees by XGBoost's rule.")
    uniform_drop: bool = param(False, "DART: drop all trees equally often, not by their weight.")
    drop_seed: int = param(4, "DART: seed for the choice of trees.")


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Trees:
    """Trees"""

    num_leaves: int = param(
        31, "Most leaves in a tree.", "num_leaf max_leaves max_leaf max_leaf_nodes",
        within="[2, 131072]")
    tree_output: str = param(
        "separate", "With several outputs: a tree for each, or one tree a round with a vector in "
        "each leaf.", choices=spellings("separate", "shared"), role=Role.OWN)
    max_depth: int = param(-1, "Most splits between the root and a leaf. 0 or less: no limit.")
    min_data_in_leaf: int = param(
        20, "Fewest rows in a leaf, counted exactly.",
        "min_data_per_leaf min_data min_child_samples min_samples_leaf", within="[0, inf)")
    count_rows_by_hessian: bool = param(
        False, "As in LightGBM, `min_data_in_leaf` counts a row as its hessian over its node's "
        "mean hessian, and not as 1.", role=Role.OWN)
    min_sum_hessian_in_leaf: float = param(
        1e-3, "Smallest sum of hessians in a leaf.",
        "min_sum_hessian_per_leaf min_sum_hessian min_hessian min_child_weight", within="[0, inf)")
    min_gain_to_split: float = param(
        0.0, "A split must gain more than this.", "min_split_gain", within="[0, inf)")
    lambda_l1: float = param(
        0.0, "L1 penalty on leaf values.", "reg_alpha l1_regularization", within="[0, inf)")
    lambda_l2: float = param(
        0.0, "L2 penalty on leaf values.", "reg_lambda lambda l2_regularization", within="[0, inf)")
    max_delta_step: float = param(
        0.0, "Cap on a leaf's absolute value, before the learning rate. 0 or less: no cap.",
        "max_tree_output max_leaf_output")
    path_smooth: float = param(
        0.0, "Pulls a node's value towards its parent's, the more so the fewer rows it has.",
        within="[0, inf)")
    extra_trees: bool = param(
        False, "Try one random threshold for each feature and node.", "extra_tree")
    extra_seed: int = param(6, "Seed for the thresholds of `extra_trees`.")
    linear_tree: bool = param(
        False, "Each leaf fits a linear model of the numeric features on its path.", "linear_trees")
    linear_lambda: float = param(0.0, "L2 penalty on linear leaves' slopes.", within="[0, inf)")
    max_cat_to_onehot: int = param(
        4, "Features with at most this many categories split one against the rest.",
        within="(0, inf)")
    max_cat_threshold: int = param(
        32, "Most categories on the listed side of a split.", within="(0, inf)")
    min_data_per_group: int = param(
        100, "Fewest rows in a group of categories that a split may move.", within="(0, inf)")
    cat_l2: float = param(10.0, "Further L2 penalty for categorical splits.", within="[0, inf)")
    cat_smooth: float = param(
        10.0, "Damps rare categories when they are put in order for a split.", within="[0, inf)")


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Sampling:
    """Sampling"""

    data_sample_strategy: str = param(
        "bagging", "Sample rows at random, or by the size of their gradients.",
        choices=spellings("bagging", "goss"))
    bagging_fraction: float = param(
        1.0, "Share of the rows in a bag. Needs `bagging_freq` above 0.",
        "sub_row subsample bagging", within="(0, 1]")
    pos_bagging_fraction: float = param(
        1.0, "Binary objective: share of the positive rows in a bag.",
        "pos_sub_row pos_subsample pos_bagging", within="(0, 1]")
    neg_bagging_fraction: float = param(
        1.0, "Binary objective: share of the negative rows in a bag.",
        "neg_sub_row neg_subsample neg_bagging", within="(0, 1]")
    bagging_freq: int = param(0, "Rounds between new bags. 0: no bagging.", "subsample_freq")
    bagging_seed: int = param(3, "Seed for the choice of rows.", "bagging_fraction_seed")
    bagging_by_query: bool = param(False, "Ranking: bag whole queries.")
    top_rate: float = param(
        0.2, "GOSS: share of the rows kept for their large gradients.", within="[0, 1]")
    other_rate: float = param(
        0.1, "GOSS: share of the rows drawn at random from the remainder.", within="[0, 1]")
    feature_fraction: float = param(
        1.0, "Share of the features that a tree may use.", "sub_feature colsample_bytree",
        within="(0, 1]")
    feature_fraction_bynode: float = param(
        1.0, "Share of its tree's features that a node may use.",
        "sub_feature_bynode colsample_bynode", within="(0, 1]")
    feature_fraction_seed: int = param(2, "Seed for the choice of features.")


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Constraints:
    """Constraints and penalties"""

    monotone_constraints: tuple[int, ...] = param(
        (), "For each feature: 1 if predictions may only rise with it, -1 only fall, 0 either.",
        "mc monotone_constraint monotonic_cst", within="[-1, 1]")
    monotone_constraints_method: str = param(
        "basic", "How the bounds that keep a tree monotone are worked out.",
        "monotone_constraining_method mc_method",
        choices=spellings("basic", "intermediate", "advanced"))
    monotone_penalty: float = param(
        0.0, "Discourages splits on monotone features in about this many top levels.",
        "monotone_splits_penalty ms_penalty mc_penalty", within="[0, inf)")
    interaction_constraints: tuple[tuple[int, ...], ...] = param(
        (), "Groups of feature indices, as `[0,1],[2,3]`. A path uses features of one group.",
        within="[0, inf)")
    feature_contri: tuple[float, ...] = param(
        (), "For each feature, a factor on the gain of its splits.",
        "feature_contrib fc fp feature_penalty")
    forcedsplits_filename: str = param(
        "", "JSON file of splits with which every tree begins.",
        "fs forced_splits_filename forced_splits_file forced_splits", role=Role.RUN)
    cegb_tradeoff: float = param(1.0, "Factor on all the `cegb_` costs.", within="[0, inf)")
    cegb_penalty_split: float = param(
        0.0, "Cost of a split, for each row that reaches it.", within="[0, inf)")
    cegb_penalty_feature_lazy: tuple[float, ...] = param(
        (), "For each feature, the cost of its first use on each row.")
    cegb_penalty_feature_coupled: tuple[float, ...] = param(
        (), "For each feature, the cost of its first use in the model.")
