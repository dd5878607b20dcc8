"""The shape of each table. A module here describes the folder of knowledge/ that has its name."""
