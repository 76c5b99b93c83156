"""A module for each command, whose `run` takes the parsed options and returns the exit status."""
