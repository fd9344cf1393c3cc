// The functions of the runtime that a kernel may call, and that give a result through a pointer. As ordinary code, that
// store is checked like any other. The emulator has the rest, in src/emulator/run/children.rs.
// NVRTC keeps the real names for itself, so src/ptx/lower puts those in.
enum Status { SUCCESS, INVALID_VALUE, OUT_OF_MEMORY };
typedef void *Stream;

extern "C" {

__device__ Stream gpumem_new_stream();

__device__ Status gpumem_runtime_StreamCreateWithFlags(Stream *stream, unsigned flags) {
    constexpr unsigned NON_BLOCKING = 1;
    if (flags != NON_BLOCKING) return INVALID_VALUE;
    *stream = gpumem_new_stream();
    return SUCCESS;
}

__device__ Status gpumem_runtime_Malloc(void **out, size_t bytes) {
    void *block = malloc(bytes);
    *out = block;
    return block ? SUCCESS : OUT_OF_MEMORY;
}

__device__ Status gpumem_runtime_Free(void *block) {
    free(block);
    return SUCCESS;
}

__device__ Status gpumem_runtime_GetDevice(int *device) {
    *device = 0;
    return SUCCESS;
}
}
