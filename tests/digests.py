"""Digests of the trees that `hb.train` grows, for every objective and mode.

    python -m tests.digests                       check all; needs neither pytest nor LightGBM
    python -m tests.digests linear 'gamma/*'      check the cases with this part, or this pattern
    python -m tests.digests --rewrite gamma/plain store a case's present digest

A case is named objective/mode, and then by what else it varies. The data is made by integer
hashing and exactly rounded arithmetic, so the digests hold on any processor, system and NumPy.
Rewrite one only for a correction that is meant to change those trees.
"""

import argparse
import hashlib
import json
import sys
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

import numpy as np
import scipy.sparse

import hornbeam as hb
from tests.boosting.modes import (
    MODES,
    OBJECTIVES,
    OUTPUTS,
    RANKING,
    SHAREABLE,
    SHARED,
    label_for,
    objective_params,
)

FILE = Path(__file__).with_name("digests.json")
ROWS, ROUNDS, QUERY_SIZE = 1500, 6, 15
SMALL = {"num_leaves": 12, "min_data_in_leaf": 5, "min_data_per_group": 10, "verbosity": -1}
ONE_OF_EACH_KIND = ["regression", "quantile", "binary", "multiclass", "lambdarank"]
SHARED_MODES = ["bagging", "goss", "dart", "forest", "monotone", "linear", "smoothing"]
CASES = sorted(
    {f"{objective}/plain{variant}" for objective in OBJECTIVES for variant in ("", "/weighted")}
    | {f"{objective}/{mode}" for objective in ONE_OF_EACH_KIND for mode in MODES}
    | {f"binary/{mode}/weighted" for mode in MODES}
    | {f"regression_l1/{mode}/weighted" for mode in ("bagging", "goss", "forest")}
    | {f"regression/{mode}/wide" for mode in ("plain", "bagging", "by_node", "extra_trees")}
    | {"regression/linear+dart", "regression/linear+goss", "regression/linear+forest"}
    | {f"{job}/plain{variant}" for job in OUTPUTS for variant in ("", "/weighted")}
    | {f"{job}/plain/shared{variant}" for job in SHAREABLE for variant in ("", "/weighted")}
    | {f"{job}/{mode}/shared" for job in ("multiclass", "quantiles") for mode in SHARED_MODES}
)


def uniform(stream, count=ROWS):
    """Multiples of 2⁻²⁴ in [0, 1)."""
    words = np.frombuffer(hashlib.shake_128(stream.encode()).digest(4 * count), "<u4")
    return (words >> 8) / 2.0**24


def bell(stream):
    return 2 * (uniform(stream + "1") + uniform(stream + "2") + uniform(stream + "3")) - 3


def integers(stream, limit, count=ROWS):
    return np.floor(uniform(stream, count) * limit)


@cache
def table():
    """The columns of `mixed_table`, and a signal that depends on most of them."""
    hot = integers("hot", 4)
    x = np.column_stack(
        [
            bell("real"),
            np.where(uniform("gaps") < 0.15, np.nan, bell("gappy")),
            integers("steps", 7) - 3,
            integers("many", 25),
            integers("few", 3),
            np.where(uniform("stored") < 0.08, bell("sparse"), 0),
            uniform("rare") < 0.05,
            np.full(ROWS, 7.0),
            *(hot == level for level in range(4)),
        ]
    )
    signal = x[:, 0] * x[:, 2] / 2 + np.nan_to_num(x[:, 1], nan=1.5) + x[:, 3] % 3 - (x[:, 4] == 1)
    signal += 2 * x[:, 5] + 2 * x[:, 6] + x[:, 0] / (0.25 + np.abs(x[:, 0])) + (hot == 2)
    return x, signal + bell("noise") / 3


def with_rare_columns(x):
    """The table and 3,000 sparse columns, most of which are too rare to split."""
    count = 4 * ROWS
    columns = np.floor(uniform("place", count) * uniform("skew", count) * 3000).astype(np.int64)
    entries = 1 + integers("value", 3, count), (np.arange(count) // 4, columns)
    rare = scipy.sparse.csr_array(entries, shape=(ROWS, 3000))
    return scipy.sparse.hstack([scipy.sparse.csr_array(x), rare], format="csr")


def digest_of(case, **params):
    objective, modes, *variants = case.split("/")
    params = SMALL | objective_params(objective) | params
    for mode in modes.split("+"):
        params |= MODES[mode]
    if "shared" in variants:
        params |= SHARED
    x, signal = table()
    data = hb.Dataset(
        with_rare_columns(x) if "wide" in variants else x,
        label_for(objective, signal),
        weight=integers("weight", 12) / 3 if "weighted" in variants else None,
        group=[QUERY_SIZE] * (ROWS // QUERY_SIZE) if objective in RANKING else None,
        categorical_feature=[3, 4],
    )
    text = hb.train(params, data, ROUNDS).model_to_string()
    trees = text[text.index("Tree=0") : text.index("end of trees")]
    return hashlib.sha256(trees.encode()).hexdigest()[:16]


def stored():
    return json.loads(FILE.read_text())


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", help="names, patterns or parts of names; else all")
    parser.add_argument("--rewrite", action="store_true", help="store the named cases' digests")
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    if arguments.rewrite and not arguments.cases:
        parser.error("--rewrite needs the names of the cases")
    chosen = {}
    for pattern in arguments.cases or ["*"]:
        found = [case for case in CASES if fnmatchcase(case, pattern) or pattern in case.split("/")]
        if not found:
            parser.error(f"no case matches {pattern}")
        chosen |= dict.fromkeys(found)
    pinned = stored()
    digests = {case: digest_of(case, num_threads=arguments.threads) for case in chosen}
    changed = [case for case in chosen if digests[case] != pinned.get(case)]
    for case in changed:
        print(f"{case}: {digests[case]}, pinned as {pinned.get(case)}")
    print(f"{len(chosen) - len(changed)} of {len(chosen)} digests hold.")
    if arguments.rewrite:
        FILE.write_text(json.dumps(pinned | digests, indent=0, sort_keys=True) + "\n")
    return bool(changed) and not arguments.rewrite


if __name__ == "__main__":
    sys.exit(main())
