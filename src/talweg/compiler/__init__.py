"""How Python becomes machine code: the compile policy, its disk cache and a few LLVM primitives."""
