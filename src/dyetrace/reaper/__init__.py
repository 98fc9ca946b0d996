"""Kills the processes that dyetrace started, even if dyetrace itself is killed."""
