"""From a file, a built-in set or the hub to tasks."""
