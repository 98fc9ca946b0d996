"""Every finding, headline and piece of advice of a report. Each format only lays them out.

A sentence says no more than its numbers: it ranges over what was scored, and says what was not.
"""
