"""Scripts with a scheduler's directives. See docs/scripts.md.

`source` finds the script in a command, and `dialects` has the right backend read it. `translation` makes
fields of that for the backend that is to run it, with the help of `streams` and `parents`. `reader` does all
this for the jobs of a call, and `origins` remembers what the script gave, so that a retry can read it anew.
"""
