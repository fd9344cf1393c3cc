// Prints what the runtime answers to good and bad calls. None is sticky, and none may crash.
#include <cstdio>
#include <cstdlib>

__device__ int table[4];
__constant__ int constants[4];

__global__ void nothing() {}

__global__ void __launch_bounds__(64) bounded() {}

void CUDART_CB noWork(void *) {}

// Leaves the last error as it is.
void say(const char *label, cudaError_t status) { printf("%s: %s\n", label, cudaGetErrorName(status)); }

void show(const char *label, cudaError_t status) {
    say(label, status);
    cudaGetLastError();
}

void showLaunch(const char *label) { say(label, cudaGetLastError()); }

// CUDA 13 changed how these two name a place.
#if CUDART_VERSION >= 13000
cudaMemLocation at(int device) {
    cudaMemLocation place = {};
    place.type = device == cudaCpuDeviceId ? cudaMemLocationTypeHost : cudaMemLocationTypeDevice;
    place.id = device == cudaCpuDeviceId ? 0 : device;
    return place;
}
cudaError_t prefetch(void *p, size_t bytes, int device) { return cudaMemPrefetchAsync(p, bytes, at(device), 0, 0); }
#else
int at(int device) { return device; }
cudaError_t prefetch(void *p, size_t bytes, int device) { return cudaMemPrefetchAsync(p, bytes, device, 0); }
#endif

const size_t BYTES = 1024, TOO_MUCH = (size_t)1 << 40;
const int NO_DEVICE = 99;
char *device, *other, *pinned, *managed, *pageable;

void allocations() {
    void *p = nullptr;
    size_t pitch = 0;
    show("malloc of 0 bytes", cudaMalloc(&p, 0));
    printf("  gives %s\n", p ? "a pointer" : "null");
    show("managed malloc of 0 bytes", cudaMallocManaged(&p, 0));
    show("pinned malloc of 0 bytes", cudaMallocHost(&p, 0));
    show("malloc of 1 TiB", cudaMalloc(&p, TOO_MUCH));
    show("malloc into null", cudaMalloc((void **)nullptr, 4));
    show("managed malloc with bad flags", cudaMallocManaged(&p, 4, 0x40));
    show("host alloc with bad flags", cudaHostAlloc(&p, 4, 0x4000));
    show("pitched malloc of 37-byte rows", cudaMallocPitch(&p, &pitch, 37, 3));
    printf("  pitch %zu\n", pitch);
    show("free", cudaFree(p));
    show("free again", cudaFree(p));
    show("free of null", cudaFree(nullptr));
    show("free of an interior pointer", cudaFree(device + 16));
    show("free of pageable memory", cudaFree(pageable));
    show("free of pinned memory", cudaFree(pinned));
    show("host free of null", cudaFreeHost(nullptr));
    show("host free of device memory", cudaFreeHost(device));
    show("host free of pageable memory", cudaFreeHost(pageable));
    show("async malloc", cudaMallocAsync(&p, 64, 0));
    show("async free", cudaFreeAsync(p, 0));
    show("async free of null", cudaFreeAsync(nullptr, 0));
}

void registration() {
    void *p = nullptr;
    show("device pointer of pageable memory", cudaHostGetDevicePointer(&p, pageable, 0));
    show("device pointer of pinned memory", cudaHostGetDevicePointer(&p, pinned, 0));
    show("device pointer with bad flags", cudaHostGetDevicePointer(&p, pinned, 1));
    show("unregister of what is not registered", cudaHostUnregister(pageable));
    show("register of null", cudaHostRegister(nullptr, BYTES, 0));
    show("register of 0 bytes", cudaHostRegister(pageable, 0, 0));
    show("register with bad flags", cudaHostRegister(pageable, BYTES, 0x4000));
    show("register", cudaHostRegister(pageable, BYTES, 0));
    show("register again", cudaHostRegister(pageable, BYTES, 0));
    show("unregister", cudaHostUnregister(pageable));
}

void copies() {
    show("upload", cudaMemcpy(device, pageable, BYTES, cudaMemcpyHostToDevice));
    show("upload flagged as a download", cudaMemcpy(device, pageable, BYTES, cudaMemcpyDeviceToHost));
    show("download flagged as an upload", cudaMemcpy(pageable, device, BYTES, cudaMemcpyHostToDevice));
    show("device to device flagged as an upload", cudaMemcpy(other, device, BYTES, cudaMemcpyHostToDevice));
    show("pinned to device flagged as a download", cudaMemcpy(device, pinned, BYTES, cudaMemcpyDeviceToHost));
    show("copy with an inferred direction", cudaMemcpy(managed, device, BYTES, cudaMemcpyDefault));
    show("copy with no such direction", cudaMemcpy(device, pageable, BYTES, (cudaMemcpyKind)7));
    show("copy that is too long", cudaMemcpy(device, pageable, 2 * BYTES, cudaMemcpyHostToDevice));
    show("copy to null", cudaMemcpy(nullptr, pageable, 4, cudaMemcpyHostToDevice));
    show("copy of 0 bytes between nulls", cudaMemcpy(nullptr, nullptr, 0, cudaMemcpyHostToDevice));
    show("2D copy", cudaMemcpy2D(device, 64, pageable, 32, 32, 4, cudaMemcpyHostToDevice));
    show("2D copy with a pitch under the width", cudaMemcpy2D(device, 64, pageable, 16, 32, 4, cudaMemcpyHostToDevice));
    show("2D copy of 0 rows", cudaMemcpy2D(device, 64, pageable, 32, 32, 0, cudaMemcpyHostToDevice));
    show("2D copy of too many rows", cudaMemcpy2D(device, 512, pageable, 32, 32, 4, cudaMemcpyHostToDevice));
    show("memset of pageable memory", cudaMemset(pageable, 0, BYTES));
    show("memset of pinned memory", cudaMemset(pinned, 0, BYTES));
    show("memset that is too long", cudaMemset(device, 0, 2 * BYTES));
    show("memset of 0 bytes at null", cudaMemset(nullptr, 0, 0));
    show("2D memset with a pitch under the width", cudaMemset2D(device, 16, 0, 32, 4));
}

void symbols() {
    void *address = nullptr;
    size_t size = 0;
    show("symbol copy", cudaMemcpyToSymbol(constants, pageable, sizeof(constants)));
    show("symbol copy that is too long", cudaMemcpyToSymbol(table, pageable, 2 * sizeof(table)));
    show("symbol copy past the end", cudaMemcpyFromSymbol(pageable, table, 8, 12));
    show("symbol copy in the wrong direction", cudaMemcpyToSymbol(table, pageable, 4, 0, cudaMemcpyDeviceToHost));
    show("symbol copy to a device pointer", cudaMemcpyToSymbol((const void *)device, pageable, 4));
    show("symbol copy to a string", cudaMemcpyToSymbol("table", pageable, 4));
    show("plain copy to a symbol", cudaMemcpy(table, pageable, sizeof(table), cudaMemcpyHostToDevice));
    show("size of what is no symbol", cudaGetSymbolSize(&size, (const void *)pageable));
    show("address of a symbol", cudaGetSymbolAddress(&address, table));
    show("free of that address", cudaFree(address));
}

void streamsAndEvents() {
    cudaStream_t stream;
    cudaEvent_t first, second, untimed;
    float ms;
    show("stream with bad flags", cudaStreamCreateWithFlags(&stream, 0x40));
    show("stream with a priority out of range", cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, -100));
    show("query of an idle stream", cudaStreamQuery(stream));
    show("sync of the per-thread stream", cudaStreamSynchronize(cudaStreamPerThread));
    show("host function", cudaLaunchHostFunc(stream, noWork, nullptr));
    show("event with bad flags", cudaEventCreateWithFlags(&first, 0x40));
    show("event", cudaEventCreate(&first));
    cudaEventCreate(&second);
    cudaEventCreateWithFlags(&untimed, cudaEventDisableTiming);
    show("query of an unrecorded event", cudaEventQuery(first));
    show("sync of an unrecorded event", cudaEventSynchronize(first));
    show("wait on an unrecorded event", cudaStreamWaitEvent(stream, first, 0));
    show("timing of unrecorded events", cudaEventElapsedTime(&ms, first, second));
    cudaEventRecord(first, stream);
    cudaEventRecord(second, stream);
    cudaEventRecord(untimed, stream);
    show("wait with bad flags", cudaStreamWaitEvent(stream, first, 0x40));
    show("sync of a stream", cudaStreamSynchronize(stream));
    show("timing", cudaEventElapsedTime(&ms, first, second));
    show("timing into null", cudaEventElapsedTime(nullptr, first, second));
    show("timing of an event with timing disabled", cudaEventElapsedTime(&ms, first, untimed));
    show("record of a null event", cudaEventRecord(nullptr, stream));
    show("destroy of an event", cudaEventDestroy(first));
    cudaEventDestroy(second);
    cudaEventDestroy(untimed);
    show("destroy of a stream", cudaStreamDestroy(stream));
}

void launches() {
    nothing<<<1, 1024>>>();
    showLaunch("1,024 threads");
    nothing<<<1, 1025>>>();
    showLaunch("1,025 threads");
    nothing<<<1, dim3(1, 1, 65)>>>();
    showLaunch("a block 65 deep");
    nothing<<<0, 1>>>();
    showLaunch("0 blocks");
    nothing<<<dim3(1, 65536), 1>>>();
    showLaunch("a grid 65,536 high");
    bounded<<<1, 128>>>();
    showLaunch("more threads than the launch bounds");
    nothing<<<1, 1, 49153>>>();
    showLaunch("49,153 shared bytes");
    show("opt-in to 1 MiB", cudaFuncSetAttribute(nothing, cudaFuncAttributeMaxDynamicSharedMemorySize, 1 << 20));
    show("opt-in to 49,153 bytes", cudaFuncSetAttribute(nothing, cudaFuncAttributeMaxDynamicSharedMemorySize, 49153));
    nothing<<<1, 1, 49153>>>();
    showLaunch("49,153 shared bytes after that");
    show("cache preference", cudaFuncSetCacheConfig(nothing, cudaFuncCachePreferShared));
    show("sync after refused launches", cudaDeviceSynchronize());
}

void queries() {
    int value;
    size_t limit = 0;
    cudaDeviceProp properties;
    cudaPointerAttributes attributes;
    show("set device 0", cudaSetDevice(0));
    show("set device -1", cudaSetDevice(-1));
    show("set a device that is not there", cudaSetDevice(NO_DEVICE));
    show("device count into null", cudaGetDeviceCount(nullptr));
    show("properties of a device that is not there", cudaGetDeviceProperties(&properties, NO_DEVICE));
    show("attribute of a device that is not there", cudaDeviceGetAttribute(&value, cudaDevAttrWarpSize, NO_DEVICE));
    show("no such attribute", cudaDeviceGetAttribute(&value, (cudaDeviceAttr)0, 0));
    show("attribute into null", cudaDeviceGetAttribute(nullptr, cudaDevAttrWarpSize, 0));
    show("heap limit", cudaDeviceGetLimit(&limit, cudaLimitMallocHeapSize));
    printf("  %zu bytes\n", limit);
    show("set the stack limit", cudaDeviceSetLimit(cudaLimitStackSize, 1024));
    show("no such limit", cudaDeviceGetLimit(&limit, (cudaLimit)99));
    show("attributes of pageable memory", cudaPointerGetAttributes(&attributes, pageable));
    show("attributes of null", cudaPointerGetAttributes(&attributes, nullptr));
    show("occupancy", cudaOccupancyMaxActiveBlocksPerMultiprocessor(&value, nothing, 128, 0));
    show("occupancy of 0 threads", cudaOccupancyMaxActiveBlocksPerMultiprocessor(&value, nothing, 0, 0));
}

void hints() {
    show("prefetch to the device", prefetch(managed, BYTES, 0));
    show("prefetch to the host", prefetch(managed, BYTES, cudaCpuDeviceId));
    show("prefetch to a device that is not there", prefetch(managed, BYTES, NO_DEVICE));
    show("prefetch of device memory", prefetch(device, BYTES, 0));
    show("prefetch of 0 bytes", prefetch(managed, 0, 0));
    show("advice", cudaMemAdvise(managed, BYTES, cudaMemAdviseSetReadMostly, at(0)));
    show("advice on device memory", cudaMemAdvise(device, BYTES, cudaMemAdviseSetReadMostly, at(0)));
    show("no such advice", cudaMemAdvise(managed, BYTES, (cudaMemoryAdvise)0, at(0)));
    show("sync after hints", cudaDeviceSynchronize());
}

void lastError() {
    void *p;
    say("a failure", cudaMalloc(&p, TOO_MUCH));
    say("a success after it", cudaMemset(device, 0, BYTES));
    say("peek", cudaPeekAtLastError());
    say("peek again", cudaPeekAtLastError());
    say("another failure", cudaSetDevice(NO_DEVICE));
    say("a sync after it", cudaDeviceSynchronize());
    say("get", cudaGetLastError());
    say("get again", cudaGetLastError());
}

int main() {
    cudaMalloc(&device, BYTES);
    cudaMalloc(&other, BYTES);
    cudaMallocHost(&pinned, BYTES);
    cudaMallocManaged(&managed, BYTES);
    pageable = (char *)aligned_alloc(4096, 4096);
    for (size_t i = 0; i < 4096; i++) pageable[i] = pinned[i % BYTES] = 1;

    allocations();
    registration();
    copies();
    symbols();
    streamsAndEvents();
    launches();
    queries();
    hints();
    lastError();

    const int codes[] = {0,   1,   2,   3,   4,   9,   12,  13,  17,  21,  35,  52,  98,  100, 101, 209, 215, 400,
                         600, 700, 701, 702, 710, 712, 713, 714, 715, 716, 717, 718, 719, 720, 800, 801, 999, 12345};
    for (int code : codes)
        printf("%d %s: %s\n", code, cudaGetErrorName((cudaError_t)code), cudaGetErrorString((cudaError_t)code));

    free(pageable);
    cudaFree(managed);
    cudaFreeHost(pinned);
    cudaFree(other);
    cudaFree(device);
}
