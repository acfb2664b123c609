"""What matches a state: passages by keywords and by meaning, notes that it refers to, and blocks within a note."""
