"""The parts of `reapply`.

origin
    Where changes come from: another version's folder in the overlay, or an unused patch file.
job
    The origins of one version, and the installed package that their changes go to.
"""
