"""Dating."""
