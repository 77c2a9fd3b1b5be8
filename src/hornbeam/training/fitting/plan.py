"""What `fit` tries, for an effort and a table's size. Nothing here depends on the clock."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

EFFORTS = ("fast", "default", "best")


@dataclass(frozen=True)
class Member:
    """One kind of model in the blend."""

    name: str
    params: Mapping[str, Any] = field(default_factory=dict)
    with_crosses: bool = False


@dataclass(frozen=True)
class Plan:
    members: tuple[Member, ...]
    parts: int  # the rows are divided into this many,
    folds: int  # and this many of the parts are held out in turn
    params: Mapping[str, Any]  # of every member
    crossed_columns: int = 6
    overshoot: float = 1.1


_COMMON = {
    "num_iterations": 3000,
    "learning_rate": 0.06,
    "bagging_fraction": 0.8,
    "bagging_freq": 1,
    "lambda_l2": 1.0,
    "max_cat_to_onehot": 8,
}
_SHALLOW = Member("shallow trees", {"num_leaves": 5, "feature_fraction_bynode": 0.4})
_RANDOM = Member(
    "random splits",
    {"num_leaves": 48, "extra_trees": True, "min_data_in_leaf": 3, "feature_fraction_bynode": 0.6},
)
_CROSSED = Member("crossed columns", {"num_leaves": 16, "feature_fraction_bynode": 0.35}, True)


def plan_for(effort: str, rows: int, features: int, outputs: int) -> Plan:
    members = (_CROSSED,) if effort == "fast" else (_SHALLOW, _RANDOM, _CROSSED)
    return Plan(members, 4, 4, _COMMON)
