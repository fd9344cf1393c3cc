// A file that launches kernels from kernels leaves its registration to the device's linker. Each is a module of its own
// here, and gpumem has the device's runtime.
extern "C" void **__cudaRegisterFatBinary(void *);
extern "C" void __cudaRegisterFatBinaryEnd(void **);

#define REGISTER_ALONE(name)                                                                                           \
    extern "C" void name(void (*register_contents)(void **), void *binary) {                                           \
        void **module = __cudaRegisterFatBinary(binary);                                                               \
        register_contents(module);                                                                                     \
        __cudaRegisterFatBinaryEnd(module);                                                                            \
    }

