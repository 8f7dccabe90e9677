"""Times us and our peers on the same work. The method is in docs/speed.md."""
