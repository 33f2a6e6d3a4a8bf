"""Scores that are kept example by example, and the statistics that compare them."""
