"""L* beside other methods, on networks that other people trained."""
