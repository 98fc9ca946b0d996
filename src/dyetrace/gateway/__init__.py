"""The HTTP traffic of an unmodified app, as crossings. Read tap.py first."""
