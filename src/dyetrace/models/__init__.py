"""Providers of replies, and the layer that makes each distinct call once."""
