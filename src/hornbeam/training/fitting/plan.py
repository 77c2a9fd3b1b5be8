"""What `fit` tries, for an effort and a table's size. Nothing here depends on the clock."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

EFFORTS = ("fast", "default", "best")


class Problem(NamedTuple):
    """What a plan may know of the rows of all ranks."""

    rows: int
    features: int
    outputs: int
    mean_weight: float
    # Whether a leaf's value is a mean. A quantile, a spread or a hazard needs more rows.
    fits_means: bool


@dataclass(frozen=True)
class Member:
    """One kind of model in the blend."""

    name: str
    params: Mapping[str, Any]
    with_crosses: bool = False
    splits_dates: bool = True  # or only their calendar parts

    def changed(self, **params: Any) -> "Member":
        return replace(self, params={**self.params, **params})


@dataclass(frozen=True)
class Plan:
    members: tuple[Member, ...]
    parts: int  # the rows are divided into this many,
    folds: int  # and this many of the parts are held out in turn
    crossed_columns: int
    may_slow: bool  # whether a member that stops very soon is trained again, more slowly


def _member(
    name: str, leaves: int, rate: float, rows: int, features: float, crosses: bool, **more: Any
) -> Member:
    params = {"num_leaves": leaves, "learning_rate": rate, "min_data_in_leaf": rows}
    params |= {"feature_fraction_bynode": features, "lambda_l2": 1.0, "max_cat_to_onehot": 8}
    return Member(name, params | more, crosses)


_BAGGED: dict[str, Any] = {"bagging_fraction": 0.8, "bagging_freq": 1}
_RANDOM: dict[str, Any] = {"extra_trees": True, "lambda_l2": 3.0}
_SHALLOW = _member("shallow trees", 6, 0.15, 5, 0.7, False, **_BAGGED)
_CROSSED = _member("crossed columns", 16, 0.1, 20, 0.3, True, **_BAGGED)
_RANDOM_CROSSED = _member("random splits of crossed columns", 32, 0.11, 2, 0.7, True, **_RANDOM)
_RANDOM_PLAIN = _member("random splits", 64, 0.09, 2, 0.6, False, **_RANDOM)
_SHALLOW_CROSSED = _member("shallow trees of crossed columns", 4, 0.12, 10, 0.3, True, **_BAGGED)

_DEEP = _member("deep trees", 20, 0.12, 20, 0.6, True)
# With many outputs a hessian is small, and a round of separate trees dear.
_SHARED = _member("shared trees", 16, 0.16, 10, 0.3, False, tree_output="shared", lambda_l2=0.3)
_RANDOM_SHARED = _member(
    "random splits of shared trees", 32, 0.2, 2, 0.3, False,
    tree_output="shared", extra_trees=True, lambda_l2=0.05,
)  # fmt: skip
_SHALLOW_SHARED = replace(_SHARED.changed(num_leaves=4), name="shallow shared trees")
_SEPARATE = _member("a tree for each output", 8, 0.15, 5, 0.3, False, **_BAGGED)

# The most useful first.
_MEMBERS = (_RANDOM_CROSSED, _SHALLOW, _CROSSED, _RANDOM_PLAIN, _SHALLOW_CROSSED)
# With no folds to average, random splits lose their edge, and take more rounds.
_MEMBERS_OF_ONE_FOLD = (_DEEP, _SHALLOW, _RANDOM_CROSSED)
_MEMBERS_OF_MANY_OUTPUTS = (_SHARED, _RANDOM_SHARED, _SEPARATE, _SHALLOW_SHARED)
_FAST = _RANDOM_CROSSED.changed(num_leaves=16, learning_rate=0.2)
# For each effort: from how many rows on, the parts, the folds and the most members.
_SIZES = {
    "fast": ((0, 3, 3, 1), (30_000, 10, 1, 1)),
    "default": ((0, 4, 4, 3), (40_000, 6, 2, 3), (120_000, 10, 1, 3), (400_000, 10, 1, 2)),
    "best": ((0, 8, 8, 5), (40_000, 5, 5, 5), (120_000, 8, 3, 3), (400_000, 10, 1, 3)),
}
_CROSSED_COLUMNS = {"fast": 4, "default": 6, "best": 8}
# Crosses take memory for every row, and with so many rows trees find them unaided.
_MOST_ROWS_CROSSED = {"fast": 120_000, "default": 400_000, "best": 2_000_000}
# The members' sizes suit this many rows. With more, leaves grow as the square root.
_USUAL_ROWS, _MOST_GROWTH = 15_000, 8
_MANY_OUTPUTS, _MOST_SEPARATE_OUTPUTS = 5, 12
# These bound the model's size. The first two are for one member in one fold.
_MOST_ROUNDS = {"fast": 400, "default": 800, "best": 1500}
_MOST_TREES, _FEWEST_ROUNDS, _LONE_FOLD_ROUNDS = 12_000, 100, 3


def plan_for(effort: str, problem: Problem) -> Plan:
    _, parts, folds, most = max(size for size in _SIZES[effort] if size[0] <= problem.rows)
    members: tuple[Member, ...] = (_FAST,) if effort == "fast" else _MEMBERS
    if problem.outputs >= _MANY_OUTPUTS:
        members = _MEMBERS_OF_MANY_OUTPUTS
        if problem.outputs > _MOST_SEPARATE_OUTPUTS:
            members, most = tuple(m for m in members if m is not _SEPARATE), most - (most == 3)
    elif folds == 1:
        members = _MEMBERS_OF_ONE_FOLD
    rounds = min(_MOST_ROUNDS[effort], max(_MOST_TREES // problem.outputs, _FEWEST_ROUNDS))
    rounds *= _LONE_FOLD_ROUNDS if folds == 1 else 1
    sized = (_sized(member, problem).changed(num_iterations=rounds) for member in members[:most])
    crossed = _CROSSED_COLUMNS[effort] if problem.rows <= _MOST_ROWS_CROSSED[effort] else 0
    return Plan(tuple(sized), parts, folds, crossed, effort != "fast")


def for_forecasting(plan: Plan) -> Plan:
    """Each member also without splits on the dates themselves.

    All later rows fall on one side of such a split. That follows a lasting change of level, but it
    also takes a last busy weekend for one.
    """
    undated = (replace(m, name=f"{m.name} without dates", splits_dates=False) for m in plan.members)
    return replace(plan, members=(*plan.members, *undated))


def _sized(member: Member, problem: Problem) -> Member:
    params = member.params
    growth = min(max(math.sqrt(problem.rows / _USUAL_ROWS), 1), _MOST_GROWTH)
    rows_a_leaf = params["min_data_in_leaf"] if problem.fits_means else 20
    return member.changed(
        num_leaves=round(params["num_leaves"] * growth),
        min_data_in_leaf=max(1, min(rows_a_leaf, problem.rows // 20)),
        # These two count hessians, which grow with the weights.
        lambda_l2=params["lambda_l2"] * problem.mean_weight,
        min_sum_hessian_in_leaf=1e-3 * problem.mean_weight,
    )
