"""What is kept for the user: the history, tunings and debug bundles."""
