"""Reads the rows of CSV, JSON, Parquet and Excel files."""
