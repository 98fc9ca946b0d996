"""The Python interface. Its functions take the commands' options and return their results."""
