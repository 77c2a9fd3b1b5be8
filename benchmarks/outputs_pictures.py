"""The pictures of docs/outputs.md: `python -m benchmarks.outputs_pictures TABLES docs/images`."""

import io
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from PIL import Image

import hornbeam

GREEN = "#2e7d32"
QUIET = {"verbosity": -1, "num_threads": 1}


def draw_intervals(axes, table):
    """Every fourth run of five days is held out, and one of them is shown."""
    x, run = table.drop(columns="target"), (table["day"] - 1) // 5
    params = {"objective": "quantile", "alpha": [0.1, 0.5, 0.9], "tree_output": "shared"}
    known, shown = run % 4 != 2, run == 30
    model = hornbeam.train(QUIET | params, hornbeam.Dataset(x[known], table["target"][known]), 100)
    low, middle, high = model.predict(x[shown]).T
    days = np.arange(len(low)) / 24
    axes.fill_between(days, low, high, color=GREEN, alpha=0.25, lw=0, label="0.1 to 0.9")
    axes.plot(days, middle, color=GREEN, label="0.5")
    axes.plot(days, table["target"][shown], ".", color="black", markersize=4, label="actual")
    axes.set(xlabel="days", ylabel="bicycles hired an hour")


def draw_survival(axes, table):
    label = table.filter(regex="^target")
    x, years = table.drop(columns=label.columns), np.linspace(0, 15, 400)
    params = {"objective": "cox", "num_leaves": 8}
    model = hornbeam.train(QUIET | params, hornbeam.Dataset(x[::2], label[::2]), 40)
    others = x[1::2]
    by_risk = model.predict(others).argsort()
    for percent, colour in ((10, GREEN), (50, "#78909c"), (90, "#c77700")):
        patient = others.iloc[[by_risk[len(by_risk) * percent // 100]]]
        curve = model.predict_survival(patient, 365.25 * years)[0]
        axes.step(years, curve, where="post", color=colour, label=f"risk at percentile {percent}")
    axes.set(xlabel="years after surgery", ylabel="probability of survival", ylim=(0, 1))


def main():
    tables, folder = map(Path, sys.argv[1:])
    pictures = {
        "intervals": (draw_intervals, "bike_sharing"),
        "survival": (draw_survival, "rotterdam"),
    }
    for name, (draw, table) in pictures.items():
        figure, axes = plt.subplots(figsize=(7, 3), layout="constrained")
        draw(axes, pd.read_parquet(tables / f"{table}.parquet"))
        axes.spines[["top", "right"]].set_visible(False)
        figure.legend(loc="outside upper center", ncols=3, frameon=False)
        figure.savefig(drawn := io.BytesIO(), dpi=100)
        Image.open(drawn).convert("RGB").quantize(64).save(folder / f"{name}.png", optimize=True)


if __name__ == "__main__":
    main()
