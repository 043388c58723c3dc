"""The tree that programs see: packages, real folders and generated entries."""
