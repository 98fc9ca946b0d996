"""The Python interface: it takes and gives what the commands do."""
