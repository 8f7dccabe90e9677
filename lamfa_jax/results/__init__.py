"""What an extraction returns, and its files."""
