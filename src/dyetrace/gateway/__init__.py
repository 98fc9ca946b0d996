"""The HTTP traffic of an unmodified app, as crossings. Read session.py first."""
