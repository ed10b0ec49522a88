"""What every reader of a recorded format is built from. Private."""
