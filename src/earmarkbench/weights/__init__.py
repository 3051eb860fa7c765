"""Pinned model files, verified HTTP downloads, and checkpoint loading."""
