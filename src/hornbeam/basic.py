"""The names that programs import from `lightgbm.basic`."""

from hornbeam.api.booster import Booster
from hornbeam.api.dataset import Dataset
from hornbeam.api.errors import LGBMDeprecationWarning
from hornbeam.api.logger import register_logger
from hornbeam.api.sequence import Sequence
from hornbeam.errors import HornbeamError

__all__ = [
    "Booster",
    "Dataset",
    "LGBMDeprecationWarning",
    "LightGBMError",
    "Sequence",
    "register_logger",
]

LightGBMError = HornbeamError
