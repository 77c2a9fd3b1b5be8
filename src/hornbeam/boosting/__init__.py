"""The one boosting loop and tree grower, with objectives, metrics and sampling."""

__all__: list[str] = []
