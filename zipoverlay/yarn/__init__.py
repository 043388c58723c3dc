"""What zipoverlay knows about Yarn: its projects, its files, and the view made from them.

manifest
    Plug'n'Play's table of packages: a string inside `.pnp.cjs`, or `.pnp.data.json`. The other
    linkers lay out a *tree* of `node_modules` folders, for which the plugin writes a manifest.
locator
    A package's name and *reference* (`npm:1.2.3`). It identifies one package exactly, where a
    *descriptor* (`ms@npm:^2.1.0`) only asks for one.
location
    A package's folder as the manifest writes it, relative to the project. It may pass through a
    zip as if that were a folder.
virtual package
    A package with peer dependencies has one instance for each set of peers. All instances share
    the files of one *physical* package, and each gets a location of its own by a detour through
    `__virtual__/<id>/<depth>/`.
view
    The folder `.yarn/view`, where a mount shows each zip as a real folder.
tree path
    A path that starts at a zip's file name, in bytes: `b"X.zip/node_modules/x/index.js"`.

Every `zipoverlay run` imports `project`, `manifest` and `settings`, so those load the YAML parser
only when they need it.
"""
