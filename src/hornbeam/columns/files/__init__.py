"""Table files, read in batches.

A format's reader (`raw.RawFile`) yields cells. `survey` decides what each column is, `table` joins
files into one typed table, and `datasets` splits that into features, label and the rest.
"""

from hornbeam.columns.files.datasets import FileTable
from hornbeam.columns.files.lightgbm_style import open_features, open_table
from hornbeam.columns.files.options import ReadOptions, options_of
from hornbeam.columns.files.table import TableFile, open_file

__all__ = [
    "FileTable",
    "ReadOptions",
    "TableFile",
    "open_features",
    "open_file",
    "open_table",
    "options_of",
]
