//! The stand-ins for cuBLAS and cuRAND.
