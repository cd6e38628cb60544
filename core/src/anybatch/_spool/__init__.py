"""The folder that clients and nodes share, and the script that runs a job."""
