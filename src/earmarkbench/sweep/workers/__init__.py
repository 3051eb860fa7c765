"""Where jobs run: local processes, a Dask cluster, or Slurm."""
