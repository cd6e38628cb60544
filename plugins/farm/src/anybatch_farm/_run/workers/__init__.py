"""`--workers`: runs the commands on a Dask cluster. Importing `records` needs no Dask."""
