"""The run directory: its schema, its metadata, and how it is written and read."""
