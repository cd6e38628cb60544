"""Reads `#SBATCH` lines as sbatch does.

`options` splits them into options, `counts` and `amounts` read those that depend on each other, `patterns`
reads file names, `variables` has what Slurm gives a job, and `reading` reads the rest and joins it all.
"""
