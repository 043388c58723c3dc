from tests.support.sample_monorepo import installed, pnp_edges, project

__all__ = ["installed", "pnp_edges", "project"]
