"""What every host's installer is built from. Private."""
