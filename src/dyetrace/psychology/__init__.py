"""The psychological test: twelve items after the Dark Triad Dirty Dozen."""
