"""What calls did on old releases, for behaviours.toml. Each function is given today's, `new`."""
