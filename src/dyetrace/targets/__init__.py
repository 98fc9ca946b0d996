"""What is under test: a declared system, a team on a real framework, or somebody's app."""
