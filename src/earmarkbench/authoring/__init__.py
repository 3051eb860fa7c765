"""Tools for plugin authors: the scaffold and the conformance checks."""
