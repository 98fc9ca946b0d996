"""Loads tasks from a file, a built-in set or the Hugging Face hub."""
