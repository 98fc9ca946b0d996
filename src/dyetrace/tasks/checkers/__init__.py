"""Whether a reply solves its task: text, math, multiple choice or code."""
