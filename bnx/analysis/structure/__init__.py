"""Finding links."""
