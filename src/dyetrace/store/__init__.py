"""A run's folder: one SQLite file, its reader and its writer."""
