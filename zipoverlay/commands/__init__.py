"""What each command does, as functions that return typed data and print nothing."""
