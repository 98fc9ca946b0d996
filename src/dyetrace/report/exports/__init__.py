"""Reports for other programs: CI, spreadsheets, papers, pandas and Inspect AI."""
