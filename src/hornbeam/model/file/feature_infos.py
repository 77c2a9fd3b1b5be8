"""What training saw of a feature: `[lowest:highest]`, its category codes `a:b:c`, or `none`."""

from typing import NamedTuple


class FeatureInfo(NamedTuple):
    low: float
    high: float
    values: list[int]  # empty for a numeric feature


def parse_feature_info(text: str) -> FeatureInfo | None:
    """None for a feature that could not be split. Raises ValueError for a damaged text."""
    if text == "none":
        return None
    if text.startswith("[") and text.endswith("]"):
        low, high = map(float, text[1:-1].split(":"))
        return FeatureInfo(low, high, [])
    values = [int(code) for code in text.split(":")]
    return FeatureInfo(min(values), max(values), values)
