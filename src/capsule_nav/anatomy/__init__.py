"""Stomachs: reading, cleaning, generating, and what a camera sees of them."""
