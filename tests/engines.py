"""What the tests of Spark and of Dask share."""

import os
import signal

import numpy as np
import pandas as pd

# Random draws by row make the trees depend on every row's position.
PARAMS = {
    "n_estimators": 6,
    "num_leaves": 15,
    "subsample": 0.7,
    "subsample_freq": 1,
    "subsample_for_bin": 500,
    "verbosity": -1,
}
FEATURES = ["size", "gappy", "count", "city"]


def shop_table(rows=1200, seed=0):
    """Only the last rows have the city "Zürich"."""
    random = np.random.default_rng(seed)
    city = random.choice(["007", "Oslo", "São Paulo"], rows).astype(object)
    city[-rows // 10 :: 2] = "Zürich"
    table = pd.DataFrame(
        {
            "size": random.normal(size=rows),
            "gappy": np.where(random.random(rows) < 0.2, np.nan, random.normal(size=rows)),
            "count": random.integers(0, 9, rows),
            "city": city,
        }
    )
    amount = table["size"] + table["gappy"].fillna(1) + table["count"] % 3 + 3 * (city == "Zürich")
    amount += random.normal(size=rows) - 2 * (city == "Oslo")
    return table.assign(
        amount=amount,
        late=(amount > 0.5).astype(int),
        grade=np.digitize(amount, [0, 2]),
        weight=random.random(rows) + 0.5,
    )


def reviews(rows=300):
    random = np.random.default_rng(0)
    good = random.integers(0, 2, rows)
    moods, filler = (["dull", "slow", "broken"], ["fine", "quick", "sturdy"]), ["a", "very", "box"]
    text = [" ".join([*random.choice(filler, 4), *random.choice(moods[g], 2)]) for g in good]
    return pd.DataFrame({"review": text, "stars": random.normal(size=rows), "good": good})


WORD2VEC = {"vector_size": 8, "min_count": 1, "epochs": 1, "deterministic": True, "workers": 1}


def first_time(marker):
    try:
        marker.touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def dying_once(folder, in_round):
    """A callback. One rank dies as that round starts, and each round that starts is noted."""

    def callback(env):
        with (folder / "rounds").open("a") as log:
            log.write(f"{env.iteration}\n")
        if env.iteration == in_round and first_time(folder / "died"):
            die()

    callback.before_iteration = True
    return callback


def times_started(folder, round_number):
    return (folder / "rounds").read_text().split().count(str(round_number))
