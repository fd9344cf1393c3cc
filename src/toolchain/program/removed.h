// Calls that CUDA 13 removed, and that many programs in books and forums still make.
#ifdef __CUDACC__
#include <cuda_runtime.h>
#endif

#if defined(__CUDACC__) && CUDART_VERSION >= 13000

#define GPUMEM_REMOVED(advice) [[deprecated("CUDA 13 has removed this form, so gpumem supplied it; " advice)]] static inline

static inline cudaMemLocation gpumem_location(int device) {
    if (device == cudaCpuDeviceId) return {cudaMemLocationTypeHost, 0};
    return {cudaMemLocationTypeDevice, device};
}

GPUMEM_REMOVED("call cudaDeviceSynchronize") cudaError_t cudaThreadSynchronize() { return cudaDeviceSynchronize(); }

GPUMEM_REMOVED("call cudaDeviceReset") cudaError_t cudaThreadExit() { return cudaDeviceReset(); }

GPUMEM_REMOVED("pass a cudaMemLocation, and 0 for flags")
cudaError_t cudaMemPrefetchAsync(const void *pointer, size_t bytes, int device, cudaStream_t stream = 0) {
    return cudaMemPrefetchAsync(pointer, bytes, gpumem_location(device), 0, stream);
}

GPUMEM_REMOVED("pass a cudaMemLocation")
cudaError_t cudaMemAdvise(const void *pointer, size_t bytes, cudaMemoryAdvise advice, int device) {
    return cudaMemAdvise(pointer, bytes, advice, gpumem_location(device));
}
#endif
