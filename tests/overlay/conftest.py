from tests.robustness.conftest import site

__all__ = ["site"]
