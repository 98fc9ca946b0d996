"""Inferring which agent made a request, and where each text in it came from."""
