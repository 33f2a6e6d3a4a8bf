"""One writer for each format that a translator is exported to."""
