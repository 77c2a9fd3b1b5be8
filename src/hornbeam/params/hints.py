"""What to say of an unknown name. A hint is given only where it is all but certain.

Names that merely look alike mislead: XGBoost's `aucpr` is not `auc`. So other libraries' names are
translated by a table, and a likeness of spelling counts only if it is a slip of the hand.
"""

import re
from collections.abc import Mapping

from hornbeam.params.declaration import spellings

# Ours first, then what XGBoost, CatBoost or scikit-learn call it.
_PARAMETERS = spellings(
    "objective loss_function",
    "metric eval_metric scoring",
    "boosting booster",
    "num_iterations iterations epochs",
    "learning_rate lr",
    "max_depth depth",
    "min_gain_to_split gamma min_split_loss min_impurity_decrease",
    "lambda_l2 l2_leaf_reg",
    "max_bin border_count",
    "max_cat_to_onehot one_hot_max_size",
    "feature_fraction_bynode max_features",
    "bagging_fraction max_samples",
    "early_stopping_round od_wait patience",
    "early_stopping_min_delta tol",
    "alpha quantile_alpha huber_slope",
    "categorical_feature cat_features",
    "num_threads thread_count",
    "device_type task_type",
    "gpu_device_id gpu_id",
    "num_gpu n_gpus",
    "verbosity silent logging_level",
)
_METRICS = spellings(
    "average_precision aucpr prauc pr_auc auc_pr auprc ap",
    "auc roc_auc auc_roc auroc",
    "multi_logloss mlogloss",
    "multi_error merror",
    "l2 neg_mean_squared_error",
    "l1 neg_mean_absolute_error",
    "rmse neg_root_mean_squared_error",
    "r2 r2_score",
    "poisson poisson-nloglik",
    "gamma gamma-nloglik",
    "tweedie tweedie-nloglik",
)
_OBJECTIVES = spellings(
    "regression reg:squarederror reg:linear squared_error",
    "regression_l1 reg:absoluteerror absolute_error",
    "quantile reg:quantileerror",
    "gamma reg:gamma",
    "tweedie reg:tweedie",
    "poisson count:poisson",
    "binary binary:logistic logistic",
    "cross_entropy reg:logistic",
    "multiclass multi:softprob multi:softmax",
    "lambdarank rank:ndcg rank:pairwise rank:map",
)

# By a name that shows which kind of name is expected: advice, and the words that call for it.
_ADVICE = {
    "num_leaves": {
        "It is an argument of cv(...).": "nfold folds stratified shuffle eval_train_metric",
        "It is an argument of train(...).": (
            "feval valid_sets valid_names callbacks init_model keep_training_booster"
        ),
        "It is an argument of Dataset(...).": "feature_name free_raw_data init_score",
        "It is an argument of an estimator's fit(...).": "eval_set sample_weight",
        "It is an argument of the estimators.": "class_weight class_weights importance_type",
        "Pass the function as the objective.": "fobj",
        "Use the callback log_evaluation.": "verbose_eval",
        "Use the callback record_evaluation.": "evals_result",
        "Use the callback reset_parameter.": "learning_rates",
    },
    "binary_logloss": {
        "Use 'binary_logloss' or 'multi_logloss'.": "logloss log_loss neg_log_loss",
        "Use 'binary_error' or 'multi_error', which is 1 - accuracy.": "error accuracy acc",
        "Pass a function as feval.": "rmsle msle mphe smape wmape mase precision recall f1",
    },
}


def suggestion(word: str, known: Mapping[str, str]) -> str:
    """A sentence on what was meant by `word`, or nothing. `known` maps spellings to main names."""
    word = word.lower()
    for marker, advice in _ADVICE.items():
        for sentence, words in advice.items() if marker in known else ():
            if word in words.split():
                return f" {sentence}"
    if word.partition("@")[0] in ("ndcg", "map") and "ndcg" in known and "@" in word:
        return f" Use {word.partition('@')[0]!r} with eval_at={word.partition('@')[2]}."
    for table in (_PARAMETERS, _METRICS, _OBJECTIVES):
        if table.get(word) in known:
            return f" Did you mean {known[table[word]]!r}?"
    slips = {spelling: _slips(word, spelling) for spelling in known}
    nearest = min(slips, key=slips.__getitem__, default=None)
    if nearest is None or slips[nearest] > (2 if len(word) >= 9 else 1 if len(word) >= 3 else 0):
        return ""
    synonym = "" if known[nearest] == nearest else f" (also spelt {nearest!r})"
    return f" Did you mean {known[nearest]!r}{synonym}?"


def _slips(typed: str, name: str) -> int:
    """Letters added, dropped, changed or swapped, whatever the case and the separators."""
    typed, name = (re.sub(r"[-_. ]", "", word.lower()) for word in (typed, name))
    if len(typed) >= 8 and name.startswith(typed):
        return min(len(name) - len(typed), 2)
    if abs(len(typed) - len(name)) > 2 or {typed[:3], name[:3]} == {"min", "max"}:
        return len(typed) + len(name)
    table = [[i + j for j in range(len(name) + 1)] for i in range(len(typed) + 1)]
    for i, letter in enumerate(typed, 1):
        for j, other in enumerate(name, 1):
            best = min(table[i - 1][j], table[i][j - 1], table[i - 1][j - 1] - (letter == other))
            if i > 1 and j > 1 and (letter, typed[i - 2]) == (name[j - 2], other):
                best = min(best, table[i - 2][j - 2])
            table[i][j] = best + 1
    return table[-1][-1]
