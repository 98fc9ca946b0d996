"""Starting and ending an app's processes."""
