"""Layers and base classes that several plugins share."""
