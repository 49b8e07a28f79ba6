"""What runs in the Python processes behind a shard. The `macm` program carries these sources."""
