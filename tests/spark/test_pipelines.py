"""The estimators as Spark's own tools use them: parameters, pipelines, tuning and storage."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hornbeam as hb
from hornbeam.errors import DataTypeError, ModelFileError, ParameterError
from tests.engines import FEATURES, PARAMS, shop_table

pytestmark = pytest.mark.engine
pytest.importorskip("pyspark", reason="pyspark is not installed")

from pyspark.ml import Pipeline, PipelineModel  # noqa: E402
from pyspark.ml.evaluation import BinaryClassificationEvaluator  # noqa: E402
from pyspark.ml.feature import VectorAssembler  # noqa: E402
from pyspark.ml.tuning import CrossValidator, CrossValidatorModel, ParamGridBuilder  # noqa: E402

from hornbeam.spark import (  # noqa: E402
    HornbeamClassifier,
    HornbeamClassifierModel,
    HornbeamRanker,
    HornbeamRegressor,
    HornbeamRegressorModel,
)

TABLE = shop_table()
KEPT_MODEL = Path(__file__).with_name("model-v1")


@pytest.fixture(scope="module")
def frame(spark):
    return spark.createDataFrame(TABLE)


def values_of(stage):
    return {param.name: value for param, value in stage.extractParamMap().items()}


def test_a_parameter_answers_to_all_its_names():
    estimator = HornbeamRegressor(n_estimators=7, featuresCol=("a", "b"), maxDepth=np.int64(3))
    assert estimator.n_estimators is estimator.num_iterations is estimator.numIterations
    assert estimator.setLabelCol("y").getLabelCol() == estimator.getOrDefault("label_col") == "y"
    assert (estimator.getNumIterations(), estimator.getNumLeaves()) == (7, 31)
    assert values_of(estimator.copy({estimator.eta: 0.5}).setMaxDepth(None)) == {
        "features_col": ["a", "b"],
        "label_col": "y",
        "prediction_col": "prediction",
        "num_iterations": 7,
        "learning_rate": 0.5,
    }
    assert "max_depth: " in estimator.explainParams()


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"num_leafs": 3}, "no parameter 'num_leafs'. Did you mean 'num_leaves'"),
        ({"group_col": "q"}, "no parameter 'group_col'"),
        ({"num_leaves": 1}, "num_leaves"),
        ({"num_workers": 0}, "num_workers"),
        ({"features_col": []}, "features_col must name"),
        ({"objective": len}, "objective must be a plain value"),
    ],
)
def test_a_bad_parameter_is_refused_at_once(params, message):
    with pytest.raises(ParameterError, match=message):
        HornbeamRegressor(**params)


def test_a_ranker_needs_groups(frame):
    with pytest.raises(ParameterError, match="Ranking needs group_col"):
        HornbeamRanker(features_col=FEATURES, label_col="grade").fit(frame)


def test_a_pipeline_is_saved_before_and_after_fitting(frame, tmp_path):
    assembler = VectorAssembler(inputCols=FEATURES[:3], outputCol="features", handleInvalid="keep")
    estimator = HornbeamRegressor(label_col="amount", num_workers=2, **PARAMS)
    Pipeline(stages=[assembler, estimator]).save(str(tmp_path / "unfitted"))
    pipeline = Pipeline.load(str(tmp_path / "unfitted"))
    assert values_of(pipeline.getStages()[1]) == values_of(estimator)
    pipeline.fit(frame).write().overwrite().save(str(tmp_path / "unfitted"))
    scored = PipelineModel.load(str(tmp_path / "unfitted")).transform(frame).toPandas()
    x = TABLE[FEATURES[:3]]
    expected = hb.LGBMRegressor(**PARAMS).fit(x, TABLE["amount"]).predict(x)
    assert_array_equal(scored["prediction"], expected)


def test_cross_validation_fits_side_by_side_and_picks_the_better(frame, tmp_path):
    estimator = HornbeamClassifier(features_col=FEATURES, label_col="late", num_workers=2)
    grid = ParamGridBuilder().addGrid(estimator.n_estimators, [1, 20]).build()
    evaluator = BinaryClassificationEvaluator(labelCol="late")
    tuned = CrossValidator(
        estimator=estimator.setNumLeaves(4), estimatorParamMaps=grid, evaluator=evaluator,
        numFolds=2, parallelism=2, seed=0,
    ).fit(frame)  # fmt: skip
    assert 0.6 < tuned.avgMetrics[0] < 0.85 < tuned.avgMetrics[1]
    tuned.save(str(tmp_path / "tuned"))
    best = CrossValidatorModel.load(str(tmp_path / "tuned")).bestModel
    assert best.get_booster().num_trees() == best.getNumIterations() == 20


def test_a_booster_from_elsewhere_scores_a_frame(frame):
    forest = hb.LGBMRegressor(boosting_type="rf", **PARAMS).fit(TABLE[FEATURES], TABLE["amount"])
    scored = HornbeamRegressorModel(forest.booster_).transform(frame).toPandas()
    assert_array_equal(scored["prediction"], forest.predict(TABLE[FEATURES]))


def test_what_cannot_be_scored_is_refused_before_any_task(frame):
    booster = hb.LGBMRegressor(**PARAMS).fit(TABLE[FEATURES], TABLE["late"]).booster_
    with pytest.raises(ParameterError, match="objective regression, which gives no probabilities"):
        HornbeamClassifierModel(booster)
    with pytest.raises(DataTypeError, match=r"must be a Spark DataFrame.*pandas"):
        HornbeamRegressorModel(booster).transform(TABLE)
    with pytest.raises(DataTypeError, match="'span' is of type interval year"):
        HornbeamRegressorModel(booster).transform(frame.selectExpr("*", "INTERVAL 1 YEAR AS span"))


def test_the_first_stored_format_is_still_read(spark, tmp_path):
    model = HornbeamClassifierModel.load(str(KEPT_MODEL))
    frame = spark.createDataFrame([(-1.0,), (1.0,)], "x double")
    assert [row.guess for row in model.transform(frame).collect()] == ["no", "yes"]
    with pytest.raises(ModelFileError, match=r"Use HornbeamClassifierModel\.load"):
        HornbeamClassifier.load(str(KEPT_MODEL))
    [part] = (shutil.copytree(KEPT_MODEL, tmp_path / "newer") / "metadata").iterdir()
    part.write_text(json.dumps(json.loads(part.read_text()) | {"hornbeam": {"version": 2}}))
    with pytest.raises(ModelFileError, match="format version 2"):
        HornbeamClassifierModel.load(str(tmp_path / "newer"))
