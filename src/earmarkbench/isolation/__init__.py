"""Running a plugin in another process or virtual environment."""
