"""What a hook does in every host: when it ranks, within what time, and what it records."""
