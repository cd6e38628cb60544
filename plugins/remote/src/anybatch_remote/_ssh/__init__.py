"""Reaches the cluster through the system's ssh, and starts the far side there.

ssh is given no command, so it starts the user's own login shell. That reads `setup` and then one line of
`exec /bin/sh`, in which every character that some shell treats specially is an octal escape. boot.sh finds a
Python, and loader.py asks for the laptop's code unless the cache has it. Each answer follows a random mark,
so banners do no harm.
"""
