"""The fault suite. docs/faults.md has its method and its figures.

A fault counts only once its effect was seen, and one that lasts for many calls counts once. Clients ask every
2 s with a `grace` of 10 s, so that faults meet many queries. Each scenario says how it stages its faults.
Bad answers, and kills around a submit, come from a script that runs the scheduler's command and spoils the
answer. A full disk is a small tmpfs. A lost node is SIGKILL for its slurmd, slurmstepd and jobs.
"""
