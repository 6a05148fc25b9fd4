"""The trusted part of a faithful conversion: reads the right model as exact, and checks the rules of that claim."""
