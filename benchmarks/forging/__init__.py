"""The forger: real certificates, edited to claim that two models agree which onnxruntime shows to differ."""
