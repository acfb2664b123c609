"""A query and a snapshot of the notes to scored blocks."""
