"""Names that the command line must know before anything heavy is imported."""

STRUCTURES = ("search", "naive", "tan")

METHODS = ("exact", "gaussian", "mte", "sample", "variational", "discretize")
"""Each is a module of `bnx.inference`. `auto` tries the first four, in order."""
