"""Making the environment of a plan: packages, sources, patches, builds and checks."""
