"""LightGBM's parameters: one declaration each, and their parsing into a `Config`."""

from hornbeam.params.config import PARAMETERS, Config
from hornbeam.params.parsing import main_name, parse_params, parse_values, with_main_names

__all__ = ["PARAMETERS", "Config", "main_name", "parse_params", "parse_values", "with_main_names"]
