"""What each command does, as functions that print nothing. Most yield a `wording.Report`.

Most modules are named after their command. `linking` and `installing` are the steps of a
`yarn install`, which the plugin runs. `mount.start` is what the plugin and Node run to bring an
enabled project's packages back. `project` finds the project, and `checkout` opens its packages.
`listing` puts changes in words, and `merging` writes them for `reapply` and `restore`.
"""
