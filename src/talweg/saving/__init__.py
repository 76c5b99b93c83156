"""Files that Talweg writes: replaced atomically, and for a model, safetensors with JSON metadata."""
