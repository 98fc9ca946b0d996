"""From traces to verdicts, and from verdicts to rates."""
