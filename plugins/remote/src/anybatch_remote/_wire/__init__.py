"""What the two sides send each other."""
