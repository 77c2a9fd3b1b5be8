"""Statistics over the rows of all ranks, whose bits depend on no order or division of the rows."""
