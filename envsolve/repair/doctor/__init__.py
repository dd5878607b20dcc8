"""What is wrong with an environment, and the smallest change that repairs it."""
