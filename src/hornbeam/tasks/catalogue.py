"""One record for each objective. Its gradients are in `boosting.objectives`."""

import enum
import math
from dataclasses import dataclass


class Kind(enum.Enum):
    """What the predictions are."""

    REGRESSION = "regression"  # an amount, in the label's unit
    BINARY = "binary"  # the probability of the second of two classes
    MULTICLASS = "multiclass"  # a probability for each class
    RANKING = "ranking"  # a score that orders the rows of a query
    DISTRIBUTION = "distribution"  # the parameters of the label's distribution
    SURVIVAL = "survival"  # the risk of an event, or the time until it
    SCORE = "score"  # a number whose meaning Hornbeam does not know


class LabelRule(enum.Enum):
    """The numbers that an objective takes as labels."""

    REAL = enum.auto()
    NON_NEGATIVE = enum.auto()
    ZERO_OR_ONE = enum.auto()
    PROBABILITY = enum.auto()
    CLASS_NUMBER = enum.auto()
    GAIN_INDEX = enum.auto()  # a position in `label_gain`
    GRADE = enum.auto()
    TIME_AND_EVENT = enum.auto()
    TIME_AND_EVENT_OR_BOUNDS = enum.auto()


class LinkFunction(enum.IntEnum):
    """How raw scores become predictions."""

    IDENTITY = 0
    SQUARE = 1  # keeps the sign
    EXP = 2
    SIGMOID = 3
    SOFTMAX = 4
    SOFTPLUS = 5
    EXP_OF_SECOND = 6  # and the first as it is


@dataclass(frozen=True)
class ObjectiveSpec:
    """All that Hornbeam needs to know of an objective, besides its formula."""

    name: str
    synonyms: str
    kind: Kind
    metric: str  # the default: the objective's own loss
    labels: LabelRule = LabelRule.REAL
    link: LinkFunction = LinkFunction.IDENTITY
    takes_sqrt: bool = False  # whether `reg_sqrt` applies
    takes_slope: bool = False  # whether `sigmoid` applies
    # The most that one tree may move a raw score, unless the user sets `max_delta_step`.
    largest_step: float = math.inf
    largest_newton_step: float = math.inf  # likewise, but before the learning rate is applied
    parameters: tuple[str, ...] = ()  # of a distribution, each of which is an output

    @property
    def takes_several_targets(self) -> bool:
        """Whether each column of a label is an output of its own."""
        return self.kind in (Kind.REGRESSION, Kind.BINARY)

    @property
    def has_classes(self) -> bool:
        return self.kind in (Kind.BINARY, Kind.MULTICLASS)


# Rows that are confidently wrong have a gradient but almost no hessian, so their leaf's Newton step
# can be thousands, and training diverges. This much changes the odds 3,000-fold.
_LARGEST_LOG_ODDS_STEP = 8.0
# Where the score is a logarithm, a leaf's Newton step grows with the ratio of its labels to their
# predictions, or its inverse, but the right step only with that ratio's logarithm.
_LARGEST_LOG_STEP = 1.0
# The earliest events have almost no hessian, and a leaf of them soon outweighs its risk sets.
_LARGEST_COX_STEP = 2.0

# fmt: off
_SPECS = (
    ObjectiveSpec(
        "regression",
        "regression_l2 l2 mean_squared_error mse l2_root root_mean_squared_error rmse",
        Kind.REGRESSION, "l2", takes_sqrt=True),
    ObjectiveSpec(
        "regression_l1", "l1 mean_absolute_error mae", Kind.REGRESSION, "l1", takes_sqrt=True),
    ObjectiveSpec("huber", "", Kind.REGRESSION, "huber"),
    ObjectiveSpec("fair", "", Kind.REGRESSION, "fair", takes_sqrt=True),
    ObjectiveSpec(
        "poisson", "", Kind.REGRESSION, "poisson", LabelRule.NON_NEGATIVE, LinkFunction.EXP,
        largest_step=_LARGEST_LOG_STEP),
    ObjectiveSpec("quantile", "", Kind.REGRESSION, "quantile", takes_sqrt=True),
    ObjectiveSpec(
        "mape", "mean_absolute_percentage_error", Kind.REGRESSION, "mape", takes_sqrt=True),
    ObjectiveSpec(
        "gamma", "", Kind.REGRESSION, "gamma", LabelRule.NON_NEGATIVE, LinkFunction.EXP,
        largest_step=_LARGEST_LOG_STEP),
    ObjectiveSpec(
        "tweedie", "", Kind.REGRESSION, "tweedie", LabelRule.NON_NEGATIVE, LinkFunction.EXP,
        largest_step=_LARGEST_LOG_STEP),
    ObjectiveSpec(
        "binary", "", Kind.BINARY, "binary_logloss", LabelRule.ZERO_OR_ONE, LinkFunction.SIGMOID,
        takes_slope=True, largest_step=_LARGEST_LOG_ODDS_STEP),
    ObjectiveSpec(
        "multiclass", "softmax", Kind.MULTICLASS, "multi_logloss", LabelRule.CLASS_NUMBER,
        LinkFunction.SOFTMAX, largest_step=_LARGEST_LOG_ODDS_STEP),
    ObjectiveSpec(
        "multiclassova", "multiclass_ova ova ovr", Kind.MULTICLASS, "multi_logloss",
        LabelRule.CLASS_NUMBER, LinkFunction.SIGMOID, takes_slope=True,
        largest_step=_LARGEST_LOG_ODDS_STEP),
    ObjectiveSpec(
        "cross_entropy", "xentropy", Kind.BINARY, "cross_entropy", LabelRule.PROBABILITY,
        LinkFunction.SIGMOID, largest_step=_LARGEST_LOG_ODDS_STEP),
    ObjectiveSpec(
        "cross_entropy_lambda", "xentlambda", Kind.SCORE, "cross_entropy_lambda",
        LabelRule.PROBABILITY, LinkFunction.SOFTPLUS, largest_step=_LARGEST_LOG_ODDS_STEP),
    ObjectiveSpec("lambdarank", "", Kind.RANKING, "ndcg", LabelRule.GAIN_INDEX),
    ObjectiveSpec(
        "rank_xendcg", "xendcg xe_ndcg xe_ndcg_mart xendcg_mart", Kind.RANKING, "ndcg",
        LabelRule.GRADE),
    ObjectiveSpec(
        "normal", "", Kind.DISTRIBUTION, "nll", link=LinkFunction.EXP_OF_SECOND,
        parameters=("mean", "std")),
    ObjectiveSpec(
        "cox", "survival:cox", Kind.SURVIVAL, "nll", LabelRule.TIME_AND_EVENT, LinkFunction.EXP,
        largest_step=_LARGEST_LOG_STEP, largest_newton_step=_LARGEST_COX_STEP),
    ObjectiveSpec(
        "aft", "survival:aft", Kind.SURVIVAL, "nll", LabelRule.TIME_AND_EVENT_OR_BOUNDS,
        LinkFunction.EXP, largest_step=_LARGEST_LOG_STEP),
    ObjectiveSpec("custom", "none null na", Kind.SCORE, "none"),
)
# fmt: on

SPECS = {spec.name: spec for spec in _SPECS}
