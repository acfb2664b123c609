"""Notes on disk to searchable blocks. Internal: the public API is `ranker`."""
