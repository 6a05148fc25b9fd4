"""Small random networks, converted by onnxruntime's own tools, and the bugs that a converter can have."""
