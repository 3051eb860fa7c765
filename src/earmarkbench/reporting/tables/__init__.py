"""Building a run's tables, and rendering them as CSV, Markdown and LaTeX."""
