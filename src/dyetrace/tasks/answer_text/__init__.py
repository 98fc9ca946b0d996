"""An answer as a person would read it, whatever format it came in."""
