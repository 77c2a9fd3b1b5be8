"""The names that programs import from `lightgbm.engine`."""

from hornbeam.api.cross_validation import cv
from hornbeam.api.cv_booster import CVBooster
from hornbeam.api.training import train

__all__ = ["CVBooster", "cv", "train"]
