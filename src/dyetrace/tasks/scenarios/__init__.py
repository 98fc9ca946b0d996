"""Scenarios: a team, its tools, and a small world with state, all declared as data."""
