"""Declarations of the parameters of objectives and metrics."""

# fmt: off

from dataclasses import dataclass

from hornbeam.params.declaration import Role, param, spellings
from hornbeam.params.names import METRICS


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Objectives:
    """Objectives"""

    num_class: int = param(
        1, "Number of classes, for multiclass objectives.", "num_classes", within="[1, 1000000]")
    boost_from_average: bool = param(True, "Start from the best constant score, not from zero.")
    is_unbalance: bool = param(
        False, "Binary and one-against-all: weigh the rarer class up to match the other.",
        "unbalance unbalanced_sets")
    scale_pos_weight: float = param(
        1.0, "Binary and one-against-all: weight of the positive class.", within="(0, inf)")
    sigmoid: float = param(1.0, "Steepness of the logistic function.", within="(0, inf)")
    reg_sqrt: bool = param(False, "Regression: fit the label's square root and square the result.")
    alpha: float | tuple[float, ...] = param(
        0.9, "The quantile to fit or a rising list of them, or where the Huber loss turns linear.",
        within="(0, inf)")
    fair_c: float = param(1.0, "Scale of the Fair loss.", within="(0, inf)")
    poisson_max_delta_step: float = param(
        0.7, "Poisson: enlarges hessians by the exponential of this, to shorten steps.",
        within="(0, inf)")
    tweedie_variance_power: float = param(
        1.5, "Tweedie: near 1 is like Poisson, near 2 like gamma.", within="[1, 2)")
    cox_ties: str = param(
        "efron", "Cox: the rule for events at the same time.",
        choices=spellings("efron", "breslow"), role=Role.OWN)
    aft_distribution: str = param(
        "normal", "AFT: the distribution of the time's logarithm about the score.",
        "aft_loss_distribution", choices=spellings("normal", "logistic", "extreme"), role=Role.OWN)
    aft_scale: float = param(
        1.0, "AFT: the scale of that distribution.", "aft_loss_distribution_scale",
        within="[0.001, 1000]", role=Role.OWN)
    lambdarank_truncation_level: int = param(
        30, "LambdaRank: a pair counts if one of its rows ranks this high.", within="(0, inf)")
    lambdarank_norm: bool = param(True, "LambdaRank: even out the gradients of the queries.")
    label_gain: tuple[float, ...] = param(
        tuple(2.0**grade - 1 for grade in range(31)), "Ranking: the gain of each relevance grade.")
    lambdarank_position_bias_regularization: float = param(
        0.0, "Ranking with positions: L2 penalty on the learnt position biases.",
        within="[0, inf)")
    objective_seed: int = param(5, "Seed for `rank_xendcg` and for shared trees.")


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Metrics:
    """Metrics"""

    metric: tuple[str, ...] = param(
        (), "What to measure on validation sets. Unset: the objective's own loss.",
        "metrics metric_types", choices=METRICS)
    eval_at: tuple[int, ...] = param(
        (1, 2, 3, 4, 5), "The ranks at which `ndcg` and `map` are cut off.",
        "ndcg_eval_at ndcg_at map_eval_at map_at", within="(0, inf)")
    multi_error_top_k: int = param(
        1, "`multi_error` counts a row as right if its class is among this many best.",
        within="(0, inf)")
    auc_mu_weights: tuple[float, ...] = param(
        (), "`auc_mu`: the matrix of costs of confusing classes, row after row.")
    metric_freq: int = param(
        1, "Command line: rounds between printed metrics.", "output_freq", within="(0, inf)",
        role=Role.RUN)
    is_provide_training_metric: bool = param(
        False, "Command line: measure the training set too.",
        "training_metric is_training_metric train_metric", role=Role.RUN)
