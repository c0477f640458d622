"""Runs the real engine over a table of per-task outcomes."""
