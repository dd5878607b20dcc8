"""What every stage shares: frozen values, errors, events, and the files that hold them."""
