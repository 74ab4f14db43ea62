"""Making a model from data: its states, its links, and forms for the fit to fill in."""
