// Prints what the runtime answers to good and bad calls about CUDA arrays, textures and surfaces.
#include <cstdio>
#include <initializer_list>

#define SHOW(call) printf("%s: %s\n", #call, cudaGetErrorName(call)), cudaGetLastError()

cudaError_t texture(cudaResourceDesc resource, cudaTextureFilterMode filter, cudaTextureReadMode read) {
    cudaTextureDesc sampling = {};
    sampling.filterMode = filter, sampling.readMode = read;
    cudaTextureObject_t made;
    cudaError_t status = cudaCreateTextureObject(&made, &resource, &sampling, nullptr);
    return status ? status : cudaDestroyTextureObject(made);
}

cudaError_t plain(cudaResourceDesc resource) { return texture(resource, cudaFilterModePoint, cudaReadModeElementType); }

cudaError_t surface(cudaResourceDesc resource) {
    cudaSurfaceObject_t made;
    cudaError_t status = cudaCreateSurfaceObject(&made, &resource);
    return status ? status : cudaDestroySurfaceObject(made);
}

cudaResourceDesc of(cudaArray_t array) {
    cudaResourceDesc resource = {};
    resource.res.array.array = array;
    return resource;
}

cudaResourceDesc line(void *start, cudaChannelFormatDesc format, size_t bytes) {
    cudaResourceDesc resource = {cudaResourceTypeLinear};
    resource.res.linear = {start, format, bytes};
    return resource;
}

cudaResourceDesc rows(void *start, cudaChannelFormatDesc format, size_t width, size_t height, size_t pitch) {
    cudaResourceDesc resource = {cudaResourceTypePitch2D};
    resource.res.pitch2D = {start, format, width, height, pitch};
    return resource;
}

cudaError_t volume(cudaChannelFormatDesc format, size_t width, size_t height, size_t depth, unsigned flags = 0) {
    cudaArray_t made = nullptr;
    cudaError_t status = cudaMalloc3DArray(&made, &format, {width, height, depth}, flags);
    return status ? status : cudaFreeArray(made);
}

cudaError_t upload(cudaArray_t to, void *from, cudaPos place, cudaExtent extent, void *also = nullptr) {
    cudaMemcpy3DParms copy = {};
    copy.dstArray = to, copy.dstPos = place, copy.dstPtr.ptr = also, copy.srcPtr = {from, 32, 8, 4};
    copy.extent = extent, copy.kind = cudaMemcpyHostToDevice;
    return cudaMemcpy3D(&copy);
}

int main() {
    static float host[256];
    const auto up = cudaMemcpyHostToDevice, down = cudaMemcpyDeviceToHost, within = cudaMemcpyDeviceToDevice;
    auto floats = cudaCreateChannelDesc<float>(), bytes = cudaCreateChannelDesc<uchar4>(), ints = cudaCreateChannelDesc<int>();
    cudaArray_t array, other, colours, counts, cube, unused = nullptr;
    char *memory;
    cudaMalloc(&memory, 4096);
    SHOW(cudaMallocArray(&array, &floats, 8, 4));
    SHOW(cudaMallocArray(&other, &floats, 8, 4, cudaArraySurfaceLoadStore));
    SHOW(cudaMallocArray(&colours, &bytes, 8));
    SHOW(cudaMallocArray(&counts, &ints, 8, 4));
    SHOW(cudaMalloc3DArray(&cube, &floats, {8, 4, 2}));
    SHOW(cudaMallocArray(&unused, &floats, 0, 4));
    SHOW(cudaMallocArray(&unused, nullptr, 8, 4));
    SHOW(cudaMallocArray(&unused, &floats, 1 << 20, 4));
    SHOW(volume(cudaCreateChannelDesc(32, 32, 32, 0, cudaChannelFormatKindFloat), 8, 4, 0));
    SHOW(volume(cudaCreateChannelDesc(64, 0, 0, 0, cudaChannelFormatKindFloat), 8, 4, 0));
    SHOW(volume(cudaCreateChannelDesc(8, 0, 0, 0, cudaChannelFormatKindFloat), 8, 4, 0));
    SHOW(volume(cudaCreateChannelDesc(8, 16, 0, 0, cudaChannelFormatKindSigned), 8, 4, 0));
    SHOW(volume(cudaCreateChannelDesc<double>(), 8, 4, 0));
    SHOW(volume(floats, 8, 0, 2));
    SHOW(volume(floats, 8, 0, 2, cudaArrayLayered));
    SHOW(volume(floats, 8, 4, 0, cudaArrayLayered));
    SHOW(volume(floats, 8, 4, 6, cudaArrayCubemap));
    SHOW(volume(floats, 8, 8, 5, cudaArrayCubemap));
    SHOW(volume(floats, 8, 8, 12, cudaArrayCubemap));
    SHOW(volume(floats, 8, 8, 12, cudaArrayCubemap | cudaArrayLayered));

    SHOW(cudaMemcpy2DToArray(array, 0, 0, host, 32, 32, 4, up));
    SHOW(cudaMemcpy2DToArray(array, 4, 0, host, 32, 32, 4, up));
    SHOW(cudaMemcpy2DToArray(array, 0, 1, host, 32, 32, 4, up));
    SHOW(cudaMemcpy2DToArray(array, 0, 0, host, 8, 32, 4, up));
    SHOW(cudaMemcpy2DToArray(array, 0, 0, host, 32, 6, 4, up));
    SHOW(cudaMemcpy2DToArray(array, 2, 0, host, 32, 8, 4, up));
    SHOW(cudaMemcpy2DToArray(array, 0, 0, host, 32, 32, 4, down));
    SHOW(cudaMemcpy2DToArray(array, 0, 0, host, 32, 32, 4, within));
    SHOW(cudaMemcpy2DToArray(array, 0, 0, host, 32, 32, 4, cudaMemcpyDefault));
    SHOW(cudaMemcpy2DToArray(array, 0, 0, host, 32, 0, 0, up));
    SHOW(cudaMemcpy2DToArray(nullptr, 0, 0, host, 32, 32, 4, up));
    SHOW(cudaMemcpy2DToArray(colours, 0, 0, host, 32, 32, 1, up));
    SHOW(cudaMemcpy2DFromArray(host, 32, array, 0, 0, 32, 4, down));
    SHOW(cudaMemcpy2DFromArray(host, 32, array, 0, 0, 32, 4, up));
    SHOW(cudaMemcpy2DFromArray(host, 32, array, 0, 0, 32, 5, down));
    SHOW(cudaMemcpy2DArrayToArray(other, 0, 0, array, 0, 0, 32, 4, within));
    SHOW(cudaMemcpy2DArrayToArray(other, 0, 0, array, 0, 0, 32, 4, up));
    SHOW(cudaMemcpyToArray(array, 0, 0, host, 128, up));
    SHOW(cudaMemcpyToArray(array, 8, 1, host, 60, up));
    SHOW(cudaMemcpyToArray(array, 0, 0, host, 132, up));
    SHOW(cudaMemcpyFromArray(host, array, 0, 3, 32, down));
    SHOW(cudaMemcpyFromArray(host, array, 0, 3, 36, down));
    SHOW(upload(cube, host, {}, {8, 4, 2}));
    SHOW(upload(cube, host, {}, {32, 4, 2}));
    SHOW(upload(cube, host, {1, 0, 0}, {8, 4, 2}));
    SHOW(upload(cube, host, {0, 0, 1}, {8, 4, 2}));
    SHOW(upload(cube, host, {}, {8, 4, 2}, memory));
    SHOW(cudaMemcpy(array, host, 128, up));
    SHOW(cudaMemset(array, 0, 128));
    SHOW(cudaFree(array));

    SHOW(plain(of(array)));
    SHOW(plain(of(nullptr)));
    SHOW(texture(of(counts), cudaFilterModeLinear, cudaReadModeElementType));
    SHOW(texture(of(counts), cudaFilterModePoint, cudaReadModeNormalizedFloat));
    SHOW(texture(of(array), cudaFilterModePoint, cudaReadModeNormalizedFloat));
    SHOW(texture(of(colours), cudaFilterModeLinear, cudaReadModeElementType));
    SHOW(texture(of(colours), cudaFilterModeLinear, cudaReadModeNormalizedFloat));
    SHOW(plain(line(memory, floats, 4096)));
    SHOW(plain(line(memory, floats, 8192)));
    SHOW(plain(line(memory, floats, 0)));
    SHOW(plain(line(memory, floats, 7)));
    SHOW(plain(line(memory + 4, floats, 1024)));
    SHOW(plain(line(memory + 256, floats, 1024)));
    SHOW(plain(line(memory + 512, floats, 1024)));
    SHOW(plain(line(nullptr, floats, 1024)));
    SHOW(plain(line(host, floats, 1024)));
    SHOW(plain(line(memory, {}, 1024)));
    SHOW(texture(line(memory, floats, 1024), cudaFilterModeLinear, cudaReadModeElementType));
    SHOW(plain(rows(memory, floats, 8, 4, 32)));
    SHOW(plain(rows(memory, floats, 9, 4, 36)));
    SHOW(plain(rows(memory, floats, 16, 4, 32)));
    SHOW(plain(rows(memory, floats, 8, 400, 32)));
    SHOW(plain(rows(memory + 32, floats, 8, 4, 32)));
    SHOW(surface(of(other)));
    SHOW(surface(of(array)));
    SHOW(surface(line(memory, floats, 1024)));
    SHOW(cudaDestroyTextureObject(0));
    SHOW(cudaDestroySurfaceObject(0));

    cudaExtent extent;
    unsigned flags;
    SHOW(cudaArrayGetInfo(&ints, &extent, &flags, other));
    printf("%d %d %zu %zu %zu %u\n", ints.x, ints.f, extent.width, extent.height, extent.depth, flags);
    SHOW(cudaGetChannelDesc(&ints, colours));
    printf("%d %d %d\n", ints.x, ints.w, ints.f);
    SHOW(cudaFreeArray(nullptr));
    for (cudaArray_t it : {array, other, colours, counts, cube}) SHOW(cudaFreeArray(it));
    cudaFree(memory);
}
