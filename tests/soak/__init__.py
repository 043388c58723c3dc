"""Installs, builds, writers, `gc` and git on one project at once, while things go wrong.

storm
    A stretch in which every *job* runs over and over, and *faults* strike at random. Commands may
    fail in it, but they may not hang, print a traceback or lose a write.
calm
    What follows each storm. Everything must end after `unmount`, stock Yarn must work with nothing
    repaired, each job must succeed, and every file must be as the *ledgers* say. That must also
    hold after `git clean`, `rm -rf node_modules` or `reset`, once `restore` has run.
endurance
    The last storm, a third of the time. One server and one library writer are never killed in it,
    so that their memory and descriptors can be watched.

It all runs in mount and process namespaces of its own, so a fault can reach nothing else. The seed
fixes the choices but not their timing.
"""
