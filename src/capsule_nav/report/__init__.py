"""Pages that open offline: the blocks that they are made of, and the report of one scan."""
