"""Defenses in production: as a proxy in front of an app's model, or inside the app's process."""
