"""A model with classes, categories, dates and text means the same in every front end."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import hornbeam as hb
from hornbeam.cli import main
from tests.engines import reviews
from tests.tables import trees_text

FEATURES = ["review", "city", "day", "stars"]
PARAMS = {"num_iterations": 4, "num_leaves": 6, "num_threads": 1, "verbosity": -1}
# Neither list holds the classes' own numbers.
CLASSES = {"words": ["low", "mid", "top"], "numbers": [1, 2, 3]}


def make_table(classes):
    table, random = reviews(), np.random.default_rng(1)
    table["city"] = random.choice(["007", "Oslo", "São Paulo"], len(table))
    days = random.integers(0, 60, len(table))
    table["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")
    grade = np.minimum(table["good"] + (table["city"] == "007") + (days > 40), 2)
    return table[FEATURES].assign(grade=np.array(classes)[grade])


class Python:
    """Each front end saves the model that it trains, and gives classes and probabilities."""

    def __init__(self, request):
        self.request = request

    def train(self, table, path):
        data = hb.Dataset(table[FEATURES], table["grade"], text_feature=["review"])
        hb.train(PARAMS, data).save_model(path)

    def predict(self, path, table):
        model = hb.load(path)
        assert_array_equal(hb.Booster(model_file=path).predict(table), model.predict_proba(table))
        return model.predict(table), model.predict_proba(table)


class Estimator(Python):
    def train(self, table, path):
        estimator = hb.LGBMClassifier(**PARAMS)
        estimator.fit(table[FEATURES], table["grade"], text_feature=["review"])
        estimator.booster_.save_model(path)

    def continued(self, kind, path, x, y):
        """An estimator takes a model by going on from it, here with a tree that adds nothing."""
        return kind(**PARAMS | {"num_iterations": 1}, min_data_in_leaf=1000).fit(
            x, y, init_model=path
        )

    def predict(self, path, table):
        x = table[FEATURES]
        estimator = self.continued(hb.LGBMClassifier, path, x, table["grade"])
        return estimator.predict(x), estimator.predict_proba(x)


class Command(Python):
    def train(self, table, path):
        table.to_csv(rows := path.with_name("train.csv"), index=False)
        options = ["--label", "grade", "--text", "review", "--holdout", "0", "--model", str(path)]
        assert main(["train", str(rows), *options, *(f"{k}={v}" for k, v in PARAMS.items())]) == 0

    def predict(self, path, table):
        table.to_csv(rows := path.with_name("new.csv"), index=False)
        output = path.with_name("predictions.parquet")
        assert main(["predict", str(rows), "--model", str(path), "--output", str(output)]) == 0
        found = pd.read_parquet(output)
        return found.pop("prediction"), found.to_numpy()


class Spark(Python):
    def frame(self, table):
        return self.request.getfixturevalue("spark").createDataFrame(table)

    def train(self, table, path):
        frame = self.frame(table)
        from hornbeam.spark import HornbeamClassifier

        columns = {"features_col": FEATURES, "label_col": "grade", "text_feature": ["review"]}
        model = HornbeamClassifier(**columns, **PARAMS, num_workers=2).fit(frame)
        model.get_booster().save_model(path)

    def predict(self, path, table):
        frame = self.frame(table)
        from hornbeam.spark import HornbeamClassifierModel

        scored = HornbeamClassifierModel(hb.load(path)).transform(frame)
        rows = scored.select("prediction", "probability").collect()
        return [row[0] for row in rows], [row[1].toArray() for row in rows]


class Dask(Estimator):
    def frame(self, table):
        self.request.getfixturevalue("client")
        import dask.dataframe

        frame = dask.dataframe.from_pandas(table, 2)
        return frame[FEATURES], frame["grade"]

    def train(self, table, path):
        x, y = self.frame(table)
        estimator = hb.DaskLGBMClassifier(**PARAMS).fit(x, y, text_feature=["review"])
        estimator.booster_.save_model(path)

    def predict(self, path, table):
        x, y = self.frame(table)
        estimator = self.continued(hb.DaskLGBMClassifier, path, x, y)
        return estimator.predict(x).compute(), estimator.predict_proba(x).compute()


FRONT_ENDS = (Python, Estimator, Command, Spark, Dask)
JOURNEYS = [
    pytest.param(
        label, maker, user, marks=[pytest.mark.engine] * bool({maker, user} & {Spark, Dask})
    )
    for label, maker, user in itertools.product(CLASSES, FRONT_ENDS, FRONT_ENDS)
    # To `train`, as to LightGBM's, a number is a class's position. Few journeys repeat with them.
    if label == "words" or (maker is not Python and Command in (maker, user))
]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """The file that a front end trains, made once."""
    paths = {}

    def path_of(front_end, label):
        if (key := (type(front_end), label)) not in paths:
            path = tmp_path_factory.mktemp("model") / "model.txt"
            front_end.train(make_table(CLASSES[label]), path)
            paths[key] = path
        return paths[key]

    return path_of


@pytest.mark.filterwarnings("ignore::hornbeam.errors.HornbeamWarning")
@pytest.mark.parametrize(("label", "maker", "user"), JOURNEYS)
def test_a_model_goes_from_each_front_end_to_each(label, maker, user, saved, request):
    path, expected = saved(maker(request), label), hb.load(saved(Estimator(request), label))
    model, table = hb.load(path), make_table(CLASSES[label])
    assert model.classes == CLASSES[label]
    assert (model.feature_importance()[:3] > 0).all()
    assert trees_text(hb.Booster(model_file=path)) == trees_text(hb.Booster._of(expected))

    # Other rows than it was trained on: in another order, and with a category fewer.
    rows = table[table["city"] != "Oslo"][::-1].reset_index(drop=True)
    classes, probabilities = user(request).predict(path, rows)
    assert list(classes) == expected.predict(rows).tolist()
    assert_array_equal(probabilities, expected.predict_proba(rows))
    assert (rows["grade"] == list(classes)).mean() > 0.8
