"""Fetching the zips that Yarn's cache lacks.

remote
    A copy of a Yarn cache folder, behind HTTP(S), on a disk or wherever fsspec reaches. It is not
    trusted: yarn.lock says what each zip must be.
transport
    The code that reads one kind of remote. It makes one request, yields the bytes as they arrive,
    and raises nothing but `Failure`.
download
    Everything done to get one zip into the cache. All who want that zip wait for the same one.
attempt
    One try within a download.
prefetch
    A download that nobody has asked for yet, of a zip that a wanted one depends on.
unverified
    Of a zip for which yarn.lock has no checksum that applies.

Nothing imports this package unless a remote is set, and the first download imports requests.
A remote's address can hold secrets, as can any error that a client library raises about it, so
messages are made of `str(remote)` and of this package's own words.
"""
