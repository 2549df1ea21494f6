"""The drivers of the bench, and their emulators."""
