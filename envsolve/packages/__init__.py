"""Everything that pip installs besides torch: companions, dates, and pins that must bend."""

from envsolve.packages.catalog import Catalog, load_catalog
from envsolve.packages.wants import Chosen, Wants

__all__ = ["Catalog", "Chosen", "Wants", "load_catalog"]
