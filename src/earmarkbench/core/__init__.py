"""Paths, hashing, messages and devices: utilities that every other layer uses."""
