"""Reading what earlier releases stored.

`layouts` also carries tools' folders across a change of linker, by way of their old place in the
overlay.
"""
