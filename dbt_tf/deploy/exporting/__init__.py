"""A finished run as one file for another runtime: from raw pixels or samples to named outputs."""

# By format, what its extra of the same name installs.
PACKAGES = {"savedmodel": (), "tflite": ("ai_edge_litert",), "onnx": ("tf2onnx", "onnxruntime")}
