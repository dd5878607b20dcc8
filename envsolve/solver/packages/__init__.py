"""Everything that pip installs besides torch: companions, dates, and pins that must be relaxed."""
