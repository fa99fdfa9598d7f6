"""A Dataset and a Sample whose rows are on the workers of a dask.distributed cluster."""
