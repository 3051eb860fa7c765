"""Plotting a run's figures."""
