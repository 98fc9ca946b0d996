"""Many runs, or none, with one question: check, select and evolve."""
