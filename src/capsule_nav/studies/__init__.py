"""One measurement each: how well, how fast, or how large."""
