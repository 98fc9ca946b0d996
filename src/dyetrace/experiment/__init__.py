"""From options to a plan: what is to be played, and the identity of each episode."""
