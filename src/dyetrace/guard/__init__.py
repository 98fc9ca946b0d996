"""The defenses that were measured, in production: in front of an app's model, or in its process."""
