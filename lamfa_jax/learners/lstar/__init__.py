"""L* with a network as teacher, for networks that accept or reject a word."""
