"""The parts of `unpack`.

A real `node_modules` is made of *pieces*, each written and removed on its own: a package without
the packages nested in it, a link, a launcher, or a folder that a tool has generated. The *record*
says of each piece on disk what it was made from and what was written, and a *plan* compares that
with the layout.
"""
