"""Small commands that pass for a site's scheduler: they enforce its rules, and really run the jobs."""
