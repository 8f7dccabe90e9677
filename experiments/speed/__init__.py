"""Times us and our peers on the same work."""
