"""Options that Python turns into costs node by node: forced splits, and the base of penalties.

Most nodes all get the same `Standing` costs, which the grower's kernel adds without Python.
"""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hornbeam.backends.records import TreeTables
from hornbeam.data.binned import BinnedData
from hornbeam.errors import ParameterError
from hornbeam.params import Config
from hornbeam.runtime.kernel import Array, inline


class Standing(NamedTuple):
    """The costs of a node whose parent was not forced and was split on a feature that costs 0."""

    by_feature: Array  # of length 0 if there are no restrictions
    per_row: float


@inline
def add_standing_costs(batch: Array, tables: TreeTables, standing: Standing, costs: Array) -> bool:
    """Return False, and add nothing, if some node needs `Restriction.restrict` instead."""
    for expansion in batch:
        parent = expansion.parent
        if parent < 0 or tables.nodes[parent].forced:
            return False
        if standing.by_feature[tables.splits[parent].feature]:
            return False
    for place in range(len(batch)):
        for side in range(2):
            node = tables.nodes[batch[place].right if side else batch[place].left]
            own = costs[place, side]
            for feature in range(len(own)):
                own[feature] += standing.by_feature[feature] + standing.per_row * node.count
    return True


class Restriction:
    """One such option. It must decide from a node's path alone, unless `one_at_a_time`."""

    one_at_a_time = False
    has_standing_costs = True  # if not, every node needs `restrict`
    standing_costs: Array  # its part of them, as they are after the latest `revisits`
    standing_cost_per_row = 0.0

    def start_tree(self, tables: TreeTables) -> None:
        """Called before the backend sees `tables`."""

    def restrict(self, tables: TreeTables, node: int, costs: Array) -> None:
        """Raise the `costs` of the features for a node that is about to be searched."""

    def revisits(self, tables: TreeTables, expansions: Array) -> list[int]:
        """The nodes to search again, now that these expansions are done."""
        return []


class ForcedSplits(Restriction):
    """The top of every tree is given. A split that a node's rows do not allow is left free."""

    def __init__(self, config: Config, data: BinnedData) -> None:
        self._data = data
        self._features: list[int] = []
        self._wanted: dict[int, dict[str, Any]] = {}
        try:
            self._root = self._read(json.loads(Path(config.forcedsplits_filename).read_bytes()))
        except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
            raise ParameterError(
                f"forcedsplits_filename={config.forcedsplits_filename!r} must be a JSON file like "
                f'{{"feature": 0, "threshold": 1.5, "left": {{...}}, "right": {{...}}}}: {error!r}'
            ) from error

    def _read(self, entry: Any) -> dict[str, Any]:
        if not entry:
            return {}
        feature, value, bins = int(entry["feature"]), float(entry["threshold"]), self._data.bins
        if not 0 <= feature < bins.num_features:
            raise ValueError(f"there is no feature {feature}")
        number = int(np.searchsorted(bins.of(feature), value))
        if np.isnan(value) or (bins.categorical[feature] and value not in bins.of(feature)):
            raise ValueError(f"feature {feature} has no bin for {value}")
        self._features.append(feature)
        children = [self._read(entry.get(side)) for side in ("left", "right")]
        return {"feature": feature, "bin": number, "children": children}

    def start_tree(self, tables: TreeTables) -> None:
        self.standing_costs = np.where(tables.features["active"], 0.0, np.inf)
        tables.features["active"][self._features] = 1
        self._wanted = {0: self._root}

    def restrict(self, tables: TreeTables, node: int, costs: Array) -> None:
        record = tables.nodes[node]
        if node not in self._wanted and (above := self._wanted.get(int(record["parent"]))):
            self._wanted[node] = above["children"][node - tables.nodes["left"][record["parent"]]]
        costs += self.standing_costs
        if wanted := self._wanted.get(node):
            record["forced"], record["only_bin"] = 1, wanted["bin"]
            costs[:] = np.inf
            costs[wanted["feature"]] = 0

    def revisits(self, tables: TreeTables, expansions: Array) -> list[int]:
        nodes = [node for _, *children in expansions.tolist() for node in children]
        failed = [n for n in nodes if self._wanted.get(n) and tables.splits["feature"][n] < 0]
        for node in failed:
            self._wanted[node] = {}
            tables.nodes["forced"][node], tables.nodes["only_bin"][node] = 0, -1
        return failed
