"""The search for a faithful reading: pairs weights, chooses clamps, and explains what is wrong. It is not trusted."""
