// Shows gpumem the PTX behind each cubin that a program makes with NVRTC, so that it can be checked once it is loaded.

extern "C" {
void gpumem_compiled(const char *cubin, size_t cubin_bytes, const char *ptx);

// They are weak, since most programs do not link NVRTC.
__attribute__((weak)) int __real_nvrtcGetCUBIN(void *, char *), nvrtcGetCUBINSize(void *, size_t *);
__attribute__((weak)) int nvrtcGetPTX(void *, char *), nvrtcGetPTXSize(void *, size_t *);

int __wrap_nvrtcGetCUBIN(void *program, char *cubin) {
    int status = __real_nvrtcGetCUBIN(program, cubin);
    size_t cubin_bytes, ptx_bytes;
    if (status == 0 && nvrtcGetCUBINSize(program, &cubin_bytes) == 0 && nvrtcGetPTXSize(program, &ptx_bytes) == 0) {
        char *ptx = (char *)__builtin_calloc(ptx_bytes + 1, 1);
        if (ptx && nvrtcGetPTX(program, ptx) == 0) gpumem_compiled(cubin, cubin_bytes, ptx);
        __builtin_free(ptx);
    }
    return status;
}
}
