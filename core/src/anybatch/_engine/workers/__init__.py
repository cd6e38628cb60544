"""What a client does for a group that has workers, besides publishing its jobs in `dispatch`.

The workers are hidden jobs of the group, so the loop sends, follows and judges them like any other.
`staffing` decides which are wanted, `refusals` what one asks for after the scheduler has turned it down, and
`orphans` judges the jobs that one was running when it ended.
"""
