"""Random pairs of models, and a judge of verdicts that runs them in onnxruntime."""
