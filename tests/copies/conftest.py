from tests.copies.sample import installed, pnp_edges, project

__all__ = ["installed", "pnp_edges", "project"]
