"""What a call does and what its result says. Nothing here looks at the history, or knows a host's wording."""
