"""What git knows of a project, and what keeps our changes to it out of commits.

rules
    The lines of a `.gitignore` that cover the overlay and the view.
filter
    Git's clean and smudge commands for a tracked manifest, which undo and redo its redirect.
"""
