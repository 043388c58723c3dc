"""The view as real files, for machines that cannot mount it."""
