"""The paper's own scripts, what their imports reach, and so what is required."""
