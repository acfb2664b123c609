"""Exact tool results that outlive a compaction, beside its summary and within one fixed budget."""
