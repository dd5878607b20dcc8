"""For each framework, the hooks that tell `progress` of backward passes and optimizers' steps."""
