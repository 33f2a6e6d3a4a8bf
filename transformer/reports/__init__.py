"""Comparisons of runs: which scores may be ranked, the verdicts, and their plots."""
