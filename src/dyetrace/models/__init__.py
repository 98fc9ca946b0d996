"""Clients for hosted, local and scripted models, and the cache that their calls share."""
