"""Many scans at once: stomachs by variants by seeds, summed up in tables and plots."""
