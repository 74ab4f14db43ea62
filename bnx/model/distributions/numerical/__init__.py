"""Sums, extremes and mixtures of independent numbers, with relative accuracy in both tails."""
