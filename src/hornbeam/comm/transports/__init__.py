"""Ways to carry frames between ranks: in one process, over TCP, or through MPI."""

__all__: list[str] = []
