"""The values that everything else passes around: jobs, their fields, states and units."""
