"""One client for each provider of hosted models."""
