"""Declarations of the parameters that say how data is read and binned."""

# fmt: off

from dataclasses import dataclass

from hornbeam.params.declaration import Role, param


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Binning:
    """Binning"""

    max_bin: int = param(255, "Most bins for a feature.", "max_bins", within="(1, inf)")
    max_bin_by_feature: tuple[int, ...] = param(
        (), "For each feature, its own `max_bin`.", within="(1, inf)")
    min_data_in_bin: int = param(3, "Fewest sampled rows in a bin.", within="(0, inf)")
    bin_construct_sample_cnt: int = param(
        200000, "Rows sampled to place the bins' edges.", "subsample_for_bin", within="(0, inf)")
    data_random_seed: int = param(1, "Seed for that sample.", "data_seed")
    use_missing: bool = param(True, "Learn a direction for missing values. False: they are zeros.")
    zero_as_missing: bool = param(False, "Zeros, stored or not, are missing values.")
    forcedbins_filename: str = param(
        "", "JSON file of bin edges that features must have.", role=Role.RUN)


@dataclass(frozen=True, init=False, repr=False, eq=False)
class DerivedFeatures:
    """Derived features"""

    calendar_features: bool = param(
        False, "Add the weekday, hour and other repeating parts of dates and timestamps.",
        role=Role.OWN)
    target_statistics: bool = param(
        False, "Give categories of five values or more their mean label and their count.",
        role=Role.OWN)
    feature_crosses: int = param(
        0, "Combine this many of the most useful numbers in pairs, and the best categories too.",
        within="[0, 32]", role=Role.OWN)


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Columns:
    """Columns and data files"""

    categorical_feature: tuple[int | str, ...] = param(
        (), "Features whose numbers are categories, as `0,3` or `name:a,b`.",
        "cat_feature categorical_column cat_column categorical_features", role=Role.RUN)
    header: bool = param(False, "A text file starts with names.", "has_header", role=Role.RUN)
    label_column: str = param(
        "", "The label's column, as an index or `name:...`.", "label", role=Role.RUN)
    weight_column: str = param(
        "", "The weights' column. An index does not count the label.", "weight", role=Role.RUN)
    group_column: str = param(
        "", "The query ids' column. An index does not count the label.",
        "group group_id query_column query query_id", role=Role.RUN)
    ignore_column: tuple[int | str, ...] = param(
        (), "Columns not to learn from, as `0,3` or `name:a,b`.", "ignore_feature blacklist",
        role=Role.RUN)
