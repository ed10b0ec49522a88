"""Finds recorded runs and replays them through the engine. It knows the hosts only by the registry. Private."""
