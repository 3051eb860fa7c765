"""Computing numbers from per-clip rows: aggregation, ranking, merging and regression tests."""
