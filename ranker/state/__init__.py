"""The agent's state."""
