"""Scores, their error bars, tables and plots."""
