"""A run's report, and its text, HTML and export formats."""
