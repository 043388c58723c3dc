"""What git knows of a project, and the rules that keep our folders out of it."""
