"""An unmodified app as a target: launching it, surveying it, and its positive controls."""
