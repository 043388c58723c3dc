"""A project's zips as packages: which there are, what to call them, and how they were changed."""
