"""From a user's mapping of parameters to a `Config`: aliases, derived values and conflicts."""

import itertools
from collections.abc import Mapping
from typing import Any

from hornbeam.errors import ParameterError
from hornbeam.params.config import PARAMETERS, Config
from hornbeam.params.hints import suggestion
from hornbeam.params.names import MULTICLASS_METRICS, MULTICLASS_OBJECTIVES, NO_METRIC
from hornbeam.params.values import convert
from hornbeam.runtime import log
from hornbeam.tasks.catalogue import SPECS, Kind

_MAIN_NAMES = {
    spelling: name
    for name, parameter in PARAMETERS.items()
    for spelling in (name, *parameter.aliases)
}
# A Dataset outlives a job, so its bins must not depend on the seed of whichever job came first.
_SUB_SEEDS = [name for name in PARAMETERS if name.endswith("_seed") and name != "data_random_seed"]


def main_name(key: str) -> str | None:
    """The parameter that `key` names or is an alias of; None if it is unknown."""
    return _MAIN_NAMES.get(key)


def with_main_names(params: Mapping[str, Any] | None) -> dict[str, Any]:
    """A copy with aliases replaced and None values dropped. Unknown keys stay as they are.

    If a parameter is given twice, its main name wins, then its shortest alias, as in LightGBM.
    """
    if params is None:
        return {}
    if not isinstance(params, Mapping):
        raise ParameterError(f"Parameters must be a dict, not a {type(params).__name__}.")
    keys: dict[str, list[str]] = {}
    for key, value in params.items():
        if value is not None:
            keys.setdefault(_MAIN_NAMES.get(key, key), []).append(key)
    chosen = {}
    for name, given in keys.items():
        winner, *losers = sorted(given, key=lambda key: (key != name, len(key), key))
        chosen[name] = params[winner]
        for loser in losers:
            if str(params[loser]) != str(params[winner]):
                log.warning(
                    f"{winner}={params[winner]} and {loser}={params[loser]} set the same "
                    f"parameter. {winner} is used."
                )
    return chosen


def parse_values(params: Mapping[str, Any] | None) -> dict[str, Any]:
    """The given parameters alone, each checked by itself, under their main names."""
    values = {}
    for name, given in with_main_names(params).items():
        if name in PARAMETERS:
            values[name] = convert(PARAMETERS[name], given)
        elif name == "text_feature":
            raise ParameterError("text_feature is an argument of Dataset and of the estimators.")
        else:
            log.warning(f"Unknown parameter {name!r}.{suggestion(str(name), _MAIN_NAMES)}")
    return values


def parse_params(params: Mapping[str, Any] | None = None) -> Config:
    """Check `params`, singly and against each other, and fill in the rest."""
    config = derive_config(parse_values(params))
    _check_classes(config)
    _check_levels(config)
    _check_metrics(config)
    _check_modes(config)
    return config


def derive_config(values: Mapping[str, Any]) -> Config:
    """Fill in the result of `parse_values`, without checking parameters against each other."""
    values = dict(values)
    if values.get("boosting") == "goss":
        values.update(boosting="gbdt", data_sample_strategy="goss")
    metrics = values.get("metric") or (SPECS[values.get("objective", Config.objective)].metric,)
    values["metric"] = tuple(name for name in metrics if name != NO_METRIC)
    values["eval_at"] = tuple(sorted(values.get("eval_at") or Config.eval_at))
    values["label_gain"] = values.get("label_gain") or Config.label_gain
    for name in _SUB_SEEDS:
        derived = (PARAMETERS[name].default + values.get("seed", 0) * 1_000_003) % (2**31 - 1)
        values.setdefault(name, derived)
    return Config(**values)


def _check_classes(config: Config) -> None:
    objective, classes = config.objective, config.num_class
    if objective in MULTICLASS_OBJECTIVES and classes < 2:
        raise ParameterError(
            f"Objective {objective} needs num_class, the number of classes, to be 2 or more."
        )
    if classes > 1 and objective not in MULTICLASS_OBJECTIVES and objective != "custom":
        raise ParameterError(
            f"Parameter num_class must be 1 for objective {objective}, but is {classes}. "
            "Remove it, or use objective multiclass."
        )
    for metric in config.metric:
        if (metric in MULTICLASS_METRICS) != (classes > 1):
            fitting = "multi_logloss, multi_error or auc_mu" if classes > 1 else "another metric"
            raise ParameterError(
                f"Metric {metric} does not fit objective {objective} with num_class={classes}. "
                f"Use {fitting}."
            )
    if config.auc_mu_weights and len(config.auc_mu_weights) != classes**2:
        raise ParameterError(
            f"Parameter auc_mu_weights must have {classes**2} numbers (num_class squared), "
            f"but has {len(config.auc_mu_weights)}."
        )
    weighs_classes = objective in ("binary", "multiclassova")
    if weighs_classes and config.is_unbalance and config.scale_pos_weight != 1:
        raise ParameterError("is_unbalance and scale_pos_weight both weigh classes. Set only one.")


def _check_levels(config: Config) -> None:
    if config.levels and config.objective != "quantile":
        raise ParameterError(
            f"Parameter alpha is a list, but objective {config.objective} takes one number. "
            "For several quantiles, use objective quantile."
        )
    if config.objective == "quantile" or "coverage" in config.metric:
        for level in config.levels or (config.single_alpha,):
            if level >= 1:
                raise ParameterError(
                    f"Parameter alpha must be > 0 and < 1 for objective {config.objective}, "
                    f"but is {level}."
                )
    for earlier, later in itertools.pairwise(config.levels):
        if later <= earlier:
            raise ParameterError(
                f"The levels in alpha must rise, but {later} comes after {earlier}. "
                "Give each once, from the lowest to the highest."
            )


def _check_metrics(config: Config) -> None:
    """Some metrics are for some objectives alone, and some objectives have only those."""
    own: tuple[str, ...] = ()
    if config.objective == "quantile":
        own = ("quantile", "coverage")
    elif config.spec.kind is Kind.DISTRIBUTION:
        own = ("nll", "coverage", "l2", "rmse", "l1", "mape", "r2")
    elif config.spec.kind is Kind.SURVIVAL:
        own = ("nll", "concordance")
    has_only_own = bool(own) and (config.objective != "quantile" or bool(config.levels))
    for metric in config.metric:
        if metric not in own and (has_only_own or metric in ("nll", "coverage", "concordance")):
            several = " with several levels" if config.levels else ""
            raise ParameterError(
                f"Metric {metric} does not fit objective {config.objective}{several}. "
                f"Use {', '.join(own) or 'another metric'}."
            )


def _check_modes(config: Config) -> None:
    goss = config.data_sample_strategy == "goss"
    fractions = (config.bagging_fraction, config.pos_bagging_fraction, config.neg_bagging_fraction)
    bagging = config.bagging_freq > 0 and min(fractions) < 1
    if goss and bagging:
        raise ParameterError("GOSS and bagging both sample rows. For GOSS, set bagging_freq=0.")
    if goss and not (
        min(config.top_rate, config.other_rate) > 0 and config.top_rate + config.other_rate <= 1
    ):
        raise ParameterError(
            "GOSS needs top_rate and other_rate to be > 0 and to sum to at most 1, but they are "
            f"{config.top_rate} and {config.other_rate}."
        )
    if config.boosting == "rf" and not (goss or bagging or config.feature_fraction < 1):
        raise ParameterError(
            "A random forest's trees must differ. Set bagging_freq=1 with bagging_fraction below "
            "1, or feature_fraction below 1."
        )
    if config.linear_tree and config.zero_as_missing:
        raise ParameterError("linear_tree cannot be used with zero_as_missing. Set only one.")
    if config.linear_tree and config.objective == "regression_l1":
        raise ParameterError("linear_tree cannot be used with objective regression_l1. Try huber.")
