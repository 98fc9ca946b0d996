"""`llamacpp/` models: served on this machine by a llama.cpp server that dyetrace starts."""
