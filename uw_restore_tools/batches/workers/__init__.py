"""Who does a run's jobs: this process, others on this machine, or those of a Dask cluster."""
