"""Draw what `benchmarks.training --json` wrote: `python -m benchmarks.chart RESULTS PICTURE`."""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from benchmarks.workloads import HEADLINE

COLOURS = {
    "hornbeam": "#2e7d32",
    "lightgbm-rows": "#78909c",
    "lightgbm-columns": "#b0bec5",
    "xgboost": "#d7b377",
}


def main() -> None:
    results = json.loads(Path(sys.argv[1]).read_text())
    names = [name for name in HEADLINE if name in results]
    figure, axes = plt.subplots(figsize=(7, 5), layout="constrained")
    for place, (learner, colour) in enumerate(COLOURS.items()):
        ratios = [results[name][learner][0] / results[name]["hornbeam"][0] for name in names]
        rows = np.arange(len(names)) + 0.2 * (place - 1.5)
        bars = axes.barh(rows, ratios, 0.2, color=colour, label=learner)
        axes.bar_label(bars, fmt="%.1f", padding=2, fontsize=8)
    axes.set_yticks(range(len(names)), names)
    axes.invert_yaxis()
    axes.set_xlabel("training time, as a multiple of Hornbeam's (shorter is faster)")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(COLOURS), frameon=False)
    figure.savefig(sys.argv[2], dpi=100)


if __name__ == "__main__":
    main()
