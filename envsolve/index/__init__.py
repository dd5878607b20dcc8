"""Package indexes and git remotes: mirrors, releases and downloads."""
