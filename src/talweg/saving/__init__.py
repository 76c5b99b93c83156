"""The files that Talweg writes. Any file is replaced atomically, and a model is safetensors arrays with JSON."""
