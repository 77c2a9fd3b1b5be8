import pytest

from hornbeam.errors import HornbeamWarning, ParameterError
from hornbeam.params import parse_params


def hint(params):
    with pytest.warns(HornbeamWarning, match="Unknown") as caught:
        parse_params(params)
    return str(caught[0].message).partition(". ")[2]


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("aucpr", "'average_precision'"),
        ("PRAUC", "'average_precision'"),
        ("auc_roc", "'auc'"),
        ("logloss", "'binary_logloss' or 'multi_logloss'"),
        ("acc", "1 - accuracy"),
        ("rmsle", "feval"),
        ("ndcg@5", "eval_at=5"),
        ("rsme", "'rmse'"),
    ],
)
def test_metrics(word, expected):
    assert expected in hint({"metric": word})


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("nfold", "argument of cv"),
        ("feval", "argument of train"),
        ("sample_weight", "fit(...)"),
        ("gamma", "'min_gain_to_split'"),
        ("gpu_id", "'gpu_device_id'"),
        ("max_dpeth", "'max_depth'"),
        ("numLeaves", "'num_leaves'"),
        ("bagging_frac", "'bagging_fraction'"),
    ],
)
def test_parameters(word, expected):
    assert expected in hint({word: 1})


def test_a_mere_likeness_is_no_hint():
    words = "tree_method base_score n_splits random_strength max_child_weight criterion od_type"
    assert {hint({word: 1}) for word in words.split()} == {""}


def test_objectives():
    with pytest.raises(ParameterError, match="Did you mean 'lambdarank'"):
        parse_params({"objective": "rank:ndcg"})
