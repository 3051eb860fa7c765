"""Experiments built on the sweep: breaking points, spectral masks and ABX tests."""
