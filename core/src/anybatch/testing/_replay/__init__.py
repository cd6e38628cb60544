"""Replays what a scheduler once answered: single commands (`shell`), or whole hook calls (`hooks`)."""
