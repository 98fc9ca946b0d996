"""From a CSV, JSON, Parquet or Excel file to rows."""
