"""Pictures of a model. Matplotlib and graphviz are imported by the functions that use them."""

from hornbeam.plotting.charts import plot_importance, plot_metric, plot_split_value_histogram
from hornbeam.plotting.trees import create_tree_digraph, plot_tree

__all__ = [
    "create_tree_digraph",
    "plot_importance",
    "plot_metric",
    "plot_split_value_histogram",
    "plot_tree",
]
