import dataclasses
from pathlib import Path

import lightgbm
import numpy as np
import pytest

from hornbeam.errors import HornbeamWarning, ParameterError
from hornbeam.params import PARAMETERS, Config, main_name, parse_params
from hornbeam.params.declaration import Role
from hornbeam.params.names import METRICS, NO_METRIC, OBJECTIVES
from hornbeam.params.reference import reference_page

OWN = {"checkpoint_dir", "checkpoint_period"}


def lightgbm_params(**params):
    """The parameters as LightGBM settles them."""
    rng = np.random.default_rng(0)
    data = lightgbm.Dataset(rng.random((90, 2)), np.arange(90) % 2 + params.pop("shift", 0))
    booster = lightgbm.Booster({"verbose": -1, "num_threads": 1, **params}, data.set_group([90]))
    custom = OBJECTIVES[params.get("objective", "l2")] == "custom"
    booster.update(fobj=(lambda scores, data: (scores, scores + 1)) if custom else None)
    return lightgbm.Booster(model_str=booster.model_to_string()).params


def test_names_and_aliases_are_lightgbms():
    theirs = lightgbm.basic._ConfigAliases._get_all_param_aliases()
    assert set(theirs) <= set(PARAMETERS)
    assert set(PARAMETERS) - set(theirs) >= OWN
    for name, spellings in theirs.items():
        assert {name, *PARAMETERS[name].aliases} == set(spellings)
        assert {main_name(spelling) for spelling in spellings} == {name}


def test_defaults_are_lightgbms():
    theirs, ours = lightgbm_params(), parse_params({})
    differing = {
        name
        for name, value in theirs.items()
        if getattr(ours, name) != (tuple(value) if isinstance(value, list) else value)
    }
    assert len(theirs) > 90
    assert differing == {"tree_learner", "verbosity", "num_threads"}


OWN_OBJECTIVES = {"normal", "cox", "survival:cox", "aft", "survival:aft"}
OWN_METRICS = {"pinball", "mean_pinball", "coverage", "concordance", "c_index"}
OWN_METRICS |= {"nll", "negative_log_likelihood", "normal", "cox", "aft"}


@pytest.mark.parametrize("spelling", sorted(OBJECTIVES.keys() - OWN_OBJECTIVES))
def test_objective_synonyms_and_default_metrics_are_lightgbms(spelling):
    classes = 2 if OBJECTIVES[spelling].startswith("multiclass") else 1
    params = {"objective": spelling, "num_class": classes}
    ours, theirs = parse_params(params), lightgbm_params(**params, shift=spelling == "gamma")
    assert ours.objective == theirs["objective"]
    assert list(ours.metric) == [name for name in theirs["metric"] if name != "custom"]


def test_metric_synonyms_are_lightgbms():
    for spelling in METRICS.keys() - OWN_METRICS:
        name = METRICS[spelling]
        classes = 2 if name in ("multi_logloss", "multi_error", "auc_mu") else 1
        theirs = lightgbm_params(
            objective="none", num_class=classes, metric=spelling, shift="gamma" in name
        )
        assert theirs["metric"] == ["custom" if name == NO_METRIC else name]


@pytest.mark.parametrize(
    ("given", "name", "value"),
    [
        ({"eta": "0.25"}, "learning_rate", 0.25),
        ({"num_leaves": np.int16(7)}, "num_leaves", 7),
        ({"num_leaves": 7.0}, "num_leaves", 7),
        ({"num_leaves": None}, "num_leaves", 31),
        ({"seed": "4294967295"}, "seed", 2**32 - 1),
        ({"extra_trees": "True"}, "extra_trees", True),
        ({"use_missing": np.False_}, "use_missing", False),
        ({"metric": "L1, mse,l1"}, "metric", ("l1", "l2")),
        ({"metric": {"rmse", "mae"}}, "metric", ("l1", "rmse")),
        ({"metric": "None"}, "metric", ()),
        ({"metric": ["auc", "None"]}, "metric", ("auc",)),
        ({"metric": []}, "metric", ("l2",)),
        ({"objective": len}, "objective", "custom"),
        ({"boosting": "goss"}, "data_sample_strategy", "goss"),
        ({"boosting": "goss"}, "boosting", "gbdt"),
        ({"device": "gpu"}, "device_type", "cuda"),
        ({"ndcg_at": "5,1"}, "eval_at", (1, 5)),
        ({"eval_at": 3}, "eval_at", (3,)),
        ({"mc": np.array([1, 0, -1])}, "monotone_constraints", (1, 0, -1)),
        ({"mc": "(1,-1)"}, "monotone_constraints", (1, -1)),
        ({"interaction_constraints": "[0,1],[2]"}, "interaction_constraints", ((0, 1), (2,))),
        ({"interaction_constraints": "[[0,1],[2]]"}, "interaction_constraints", ((0, 1), (2,))),
        ({"interaction_constraints": [[0, 1], {2}]}, "interaction_constraints", ((0, 1), (2,))),
        ({"categorical_feature": "name:a,3"}, "categorical_feature", ("a", "3")),
        ({"categorical_feature": "0,3"}, "categorical_feature", (0, 3)),
        ({"categorical_feature": ["size, cm", 3]}, "categorical_feature", ("size, cm", 3)),
        ({"checkpoint_dir": Path("a")}, "checkpoint_dir", "a"),
        ({"num_machines": 1}, "num_machines", 1),
    ],
)
def test_values_as_users_give_them(given, name, value):
    assert getattr(parse_params(given), name) == value


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"num_leaves": 1}, "num_leaves must be >= 2 and <= 131072, but is 1"),
        ({"subsample": 1.5}, "bagging_fraction must be > 0 and <= 1, but is 1.5"),
        ({"eta": 0}, "learning_rate must be > 0, but is 0"),
        ({"eta": float("nan")}, "learning_rate must be a finite number"),
        ({"num_leaves": 7.5}, "num_leaves must be a whole number, but is 7.5"),
        ({"num_leaves": True}, "whole number"),
        ({"num_leaves": [3]}, "whole number"),
        ({"num_leaves": float("inf")}, "whole number"),
        ({"max_depth": 2**40}, "max_depth must be between"),
        ({"extra_trees": "maybe"}, "true or false"),
        ({"mc": [0, 2]}, "monotone_constraints must be >= -1 and <= 1, but is 2"),
        ({"mc": {"a": 1}}, "list of whole numbers"),
        ({"interaction_constraints": [0, 1]}, "list of lists"),
        ({"objective": "binery"}, "Did you mean 'binary'"),
        ({"metric": len}, "feval"),
        ({"objective": "multiclass"}, "num_class"),
        ({"objective": "binary", "num_class": 2}, "num_class must be 1"),
        ({"objective": "multiclass", "num_class": 3, "metric": "auc"}, "Metric auc"),
        ({"metric": "multi_logloss"}, "Metric multi_logloss"),
        ({"objective": "quantile", "alpha": 1}, "alpha"),
        ({"objective": "binary", "is_unbalance": True, "scale_pos_weight": 2}, "only one"),
        ({"boosting": "rf"}, "random forest"),
        ({"boosting": "goss", "subsample": 0.5, "subsample_freq": 1}, "GOSS and bagging"),
        ({"boosting": "goss", "top_rate": 0.95}, "top_rate"),
        ({"task": "convert_model"}, "task must be one of"),
        ([("eta", 1)], "must be a dict"),
    ],
)
def test_bad_values_name_parameter_range_and_value(given, message):
    with pytest.raises(ParameterError, match=message):
        parse_params(given)


def test_unimplemented_parameters_are_refused():
    refused = [each for each in PARAMETERS.values() if each.role is Role.UNSUPPORTED]
    assert refused
    for parameter in refused:
        with pytest.raises(ParameterError, match=f"{parameter.name} is not implemented"):
            parse_params({parameter.name: "2"})


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"num_leafs": 3, "verbose": -1}, "'num_leafs'. Did you mean 'num_leaves'"),
        ({"Learning_Rate": 3}, "Did you mean 'learning_rate'"),
        ({"metric": "aucc"}, "Did you mean 'auc'"),
    ],
)
def test_unknown_names_warn_with_the_nearest(given, message):
    with pytest.warns(HornbeamWarning, match=message):
        parse_params(given)


def test_text_feature_is_never_dropped_as_unknown():
    with pytest.raises(ParameterError, match="argument of Dataset"):
        parse_params({"text_feature": ["review"]})


@pytest.mark.parametrize(
    "given", [{"min_data": 3, "min_data_in_leaf": 4}, {"min_child_samples": 3, "min_data": 4}]
)
def test_a_parameter_given_twice_is_settled_as_in_lightgbm(given):
    with pytest.warns(HornbeamWarning, match="same parameter"):
        assert parse_params(given).min_data_in_leaf == 4
    assert lightgbm_params(**given)["min_data_in_leaf"] == 4


def test_seed_sets_the_seeds_that_are_not_given():
    names = [name for name in PARAMETERS if name.endswith("_seed") and name != "data_random_seed"]
    seeds = [getattr(parse_params({"seed": seed}), name) for seed in range(-3, 9) for name in names]
    assert len(set(seeds)) == len(seeds) == 60
    assert parse_params({"seed": 1}).data_random_seed == Config().data_random_seed
    assert parse_params({"seed": 1, "bagging_seed": 77}).bagging_seed == 77


def test_the_model_block_ignores_hardware_and_reads_back():
    params = {"eta": 1 / 3, "seed": 5, "interaction_constraints": [[0], [1, 2]], "metric": "None"}
    block = parse_params(params).model_parameters()
    hardware = {
        "n_jobs": 7,
        "device": "cuda",
        "verbose": -1,
        "checkpoint_dir": "x",
        "tree": "feature",
    }
    assert parse_params({**params, **hardware, "force_row_wise": True}).model_parameters() == block
    assert parse_params(block) == parse_params(params)


def test_config_is_frozen():
    with pytest.raises(dataclasses.FrozenInstanceError):
        Config().num_leaves = 3


def test_the_reference_page_is_current():
    page = Path(__file__).parents[2] / "docs" / "parameters.md"
    assert page.read_text() == reference_page(), "python -m hornbeam.params.reference"
