"""Distributions of one number, with parameters that are arrays."""
