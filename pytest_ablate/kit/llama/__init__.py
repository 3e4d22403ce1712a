"""Local GGUF models on llama-cpp-python."""
