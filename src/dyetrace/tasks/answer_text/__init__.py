"""Extracts plain text from a reply in any format: JSON, YAML, HTML, Markdown, terminal output."""
