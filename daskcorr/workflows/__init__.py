"""What each command does, callable from Python. `jobs` says how a workflow is written."""
