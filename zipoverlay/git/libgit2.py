"""pygit2, for git's own line diff and merge. Import it from here, and late: it takes 50-90 ms.

On import it loads the system's TLS certificates, and fails on a machine that has none, as many
containers do. Nothing here uses the network, so it is given a folder with no certificates.
"""

import os

_saved = {name: os.environ.pop(name, None) for name in ("SSL_CERT_FILE", "SSL_CERT_DIR")}
os.environ.update(SSL_CERT_FILE=os.devnull, SSL_CERT_DIR=os.path.dirname(__file__))
try:
    import pygit2
finally:
    for _name, _value in _saved.items():
        del os.environ[_name]
        if _value is not None:
            os.environ[_name] = _value

__all__ = ["pygit2"]
