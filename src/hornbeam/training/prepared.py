"""`Prepared`: rows that are ready for a `Run`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from hornbeam.columns.features import as_features
from hornbeam.columns.source import FeatureSource
from hornbeam.columns.views import ChosenRows
from hornbeam.data.binned import BinnedData
from hornbeam.data.targets import Targets
from hornbeam.features.pipeline import Pipeline
from hornbeam.params import Config
from hornbeam.params.declaration import declared_in
from hornbeam.params.inputs import Binning, DerivedFeatures
from hornbeam.runtime.kernel import Array
from hornbeam.tasks.task import Labels

_DERIVING = tuple(parameter.name for parameter in declared_in(DerivedFeatures))
# The parameters that decide a table's features and their bins.
BINNING = (*(parameter.name for parameter in declared_in(Binning)), *_DERIVING)


def binning_of(config: Config) -> dict[str, Any]:
    """The values of `BINNING`, less any derived features that are off."""
    values = {name: getattr(config, name) for name in BINNING}
    return {name: value for name, value in values.items() if value or name not in _DERIVING}


@dataclass(frozen=True)
class Prepared:
    """One rank's rows, binned, with all that was fitted to make them."""

    pipeline: Pipeline
    data: BinnedData
    targets: Targets
    labels: Labels | None  # None if the rows have no label
    binning: Mapping[str, Any]  # the parameters that made the bins
    view: FeatureSource | None  # the features before binning, while they are at hand
    label_index: int | None = None

    def take(self, rows: Array) -> "Prepared":
        """Some of the rows, given in ascending order, with the same bins."""
        view = self.view and ChosenRows(self.view, rows)
        return replace(self, data=self.data.take(rows), targets=self.targets.take(rows), view=view)

    def renamed(self, feature_name: Any) -> "Prepared":
        pipeline = self.pipeline.renamed(feature_name)
        if pipeline.inputs is self.pipeline.inputs:
            return self
        schema = pipeline.outputs
        view = self.view and as_features(self.view, feature_name=schema.names)
        return replace(self, pipeline=pipeline, data=self.data.with_schema(schema), view=view)

    def has_bins_of(self, other: "Prepared") -> bool:
        return (
            self.data.schema == other.data.schema
            and self.data.same_bins(other.data)
            and self.pipeline.has_stages_of(other.pipeline)
        )
