"""Each scenario is a function from `Settings` to rows, in the order of the report."""

from bench.scenarios import (
    archives,
    crawl,
    image,
    index,
    library,
    lookup,
    node,
    remote,
    rename,
    startup,
    trees,
    write,
)

SCENARIOS = {
    "find": crawl.find,
    "find-names": crawl.find_names,
    "tar": crawl.tar,
    "load": node.load,
    "tsc": node.tsc,
    "webpack": node.webpack,
    "startup": startup.run,
    "write": write.run,
    "rename": rename.run,
    "stat": library.stat,
    "read": library.read,
    "open": library.open_large,
    "lookup": lookup.run,
    "index": index.run,
    "archives": archives.run,
    "trees": trees.run,
    "remote": remote.run,
    "image": image.run,
}
