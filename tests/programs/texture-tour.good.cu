// Samples textures of every shape, format and mode, inside and outside their edges, and goes through surfaces.
#include <cstdio>
#include <cuda_fp16.h>
#include <vector>

enum Shape { FETCH, LINE, PLANE, VOLUME, LINES, PLANES, CUBE, CUBES, GATHER };
constexpr int COUNT = 256;

// Eighths of a texel, so that filtering is exact.
__device__ float coordinate(int seed, int texels, bool is_normalized) {
    float place = (seed * 37 % (24 * texels) - 8 * texels) / 8.0f;
    return is_normalized ? place / texels : place;
}

template <class T> __global__ void sample(cudaTextureObject_t texture, Shape shape, bool is_normalized, float *out) {
    int own = threadIdx.x, layer = own % 5;
    float x = coordinate(own, 8, is_normalized), y = coordinate(own / 3, 4, is_normalized), z = coordinate(own / 7, 2, is_normalized);
    float direction[3], across = (own % 8 * 2 - 7) / 8.0f, down = (own / 8 % 4 * 4 - 7) / 8.0f;
    for (int axis = 0; axis < 3; axis++) {
        int turn = (axis + own / 32) % 3;
        direction[axis] = turn == 0 ? (own < 96 ? 1 : -1) : turn == 1 ? across : down;
    }
    T it = {};
    if (shape == FETCH) it = tex1Dfetch<T>(texture, own % 40 - 4);
    if (shape == LINE) it = tex1D<T>(texture, x);
    if (shape == PLANE) it = tex2D<T>(texture, x, y);
    if (shape == VOLUME) it = tex3D<T>(texture, x, y, z);
    if (shape == LINES) it = tex1DLayered<T>(texture, x, layer);
    if (shape == PLANES) it = tex2DLayered<T>(texture, x, y, layer);
    if (shape == CUBE) it = texCubemap<T>(texture, direction[0], direction[1], direction[2]);
    if (shape == CUBES) it = texCubemapLayered<T>(texture, direction[0], direction[1], direction[2], own % 2);
    if (shape == GATHER) it = tex2Dgather<T>(texture, x, y, 1);
    out[own] = it.x + 3.0f * it.y + 5.0f * it.z + 7.0f * it.w;
}

float *results;

template <class T> void show(cudaResourceDesc resource, cudaTextureDesc sampling, Shape shape) {
    cudaTextureObject_t texture;
    float host[COUNT];
    cudaCreateTextureObject(&texture, &resource, &sampling, nullptr);
    sample<T><<<1, COUNT>>>(texture, shape, sampling.normalizedCoords, results);
    cudaMemcpy(host, results, sizeof host, cudaMemcpyDeviceToHost);
    cudaDestroyTextureObject(texture);
    double sum = 0;
    for (int at = 0; at < COUNT; at++) sum += host[at] * (1 + at % 11);
    printf(sampling.readMode == cudaReadModeNormalizedFloat ? " %.0f" : " %.3f", sum);
}

template <class Channel> cudaResourceDesc filled(cudaChannelFormatDesc format, cudaExtent extent, unsigned flags = 0) {
    size_t channels = format.w ? 4 : format.y ? 2 : 1, height = extent.height + !extent.height, depth = extent.depth + !extent.depth;
    std::vector<Channel> texels(channels * extent.width * height * depth);
    for (size_t at = 0; at < texels.size(); at++) texels[at] = Channel(int(at * at % 251) - 128);
    cudaResourceDesc resource = {};
    cudaMalloc3DArray(&resource.res.array.array, &format, extent, flags);
    cudaMemcpy3DParms copy = {};
    copy.srcPtr = {texels.data(), extent.width * channels * sizeof(Channel), extent.width, height};
    copy.dstArray = resource.res.array.array, copy.extent = {extent.width, height, depth}, copy.kind = cudaMemcpyHostToDevice;
    cudaMemcpy3D(&copy);
    return resource;
}

template <class T> void modes(const char *name, cudaResourceDesc resource, Shape shape, bool filters, bool normalizes = false) {
    printf("%s:", name);
    for (int mode = 0; mode < (filters ? 16 : 8); mode++) {
        auto edge = cudaTextureAddressMode(mode % 4);
        cudaTextureDesc sampling = {{edge, edge, edge}, cudaTextureFilterMode(mode / 8), cudaTextureReadMode(normalizes)};
        sampling.normalizedCoords = mode / 4 % 2;
        if (filters) sampling.borderColor[0] = 0.5, sampling.borderColor[1] = 1;
        show<T>(resource, sampling, shape);
    }
    puts("");
    if (resource.resType == cudaResourceTypeArray) cudaFreeArray(resource.res.array.array);
}

__global__ void mirror(cudaSurfaceObject_t from, cudaSurfaceObject_t to, cudaSurfaceObject_t layers, float *out) {
    int x = threadIdx.x, y = threadIdx.y;
    surf2Dwrite(surf2Dread<float>(from, 4 * (x - 2), y, cudaBoundaryModeClamp), to, 4 * (9 - x), y, cudaBoundaryModeZero);
    short2 pair = surf2DLayeredread<short2>(layers, 4 * x, y, y % 2, cudaBoundaryModeZero);
    out[y * 12 + x] = pair.x - pair.y + surf2Dread<float>(from, 4 * x, y - 1, cudaBoundaryModeZero);
}

int main() {
    auto one = cudaCreateChannelDesc<float>(), two = cudaCreateChannelDesc<float2>(), four = cudaCreateChannelDesc<float4>();
    cudaMalloc(&results, COUNT * sizeof(float));
    modes<float4>("line", filled<float>(four, {8}), LINE, true);
    modes<float4>("plane", filled<float>(two, {8, 4}), PLANE, true);
    modes<float4>("volume", filled<float>(one, {8, 4, 2}), VOLUME, false);
    modes<float4>("lines", filled<float>(one, {8, 0, 3}, cudaArrayLayered), LINES, true);
    modes<float4>("planes", filled<float>(one, {8, 4, 3}, cudaArrayLayered), PLANES, true);
    modes<float4>("cube", filled<float>(one, {8, 8, 6}, cudaArrayCubemap), CUBE, true);
    modes<float4>("cubes", filled<float>(one, {8, 8, 12}, cudaArrayCubemap | cudaArrayLayered), CUBES, false);
    modes<float4>("gather", filled<float>(two, {8, 4}, cudaArrayTextureGather), GATHER, true);
    modes<float4>("halves", filled<half>(cudaCreateChannelDescHalf2(), {8, 4}), PLANE, false);
    modes<int4>("signed", filled<char>(cudaCreateChannelDesc<char2>(), {8, 4}), PLANE, false);
    modes<uint4>("unsigned", filled<short>(cudaCreateChannelDesc<ushort4>(), {8, 4}), PLANE, false);
    modes<float4>("fractions", filled<char>(cudaCreateChannelDesc<uchar4>(), {8, 4}), PLANE, true, true);
    modes<float4>("signed fractions", filled<char>(cudaCreateChannelDesc<char>(), {8, 4}), PLANE, true, true);

    float host[COUNT], *memory;
    for (int at = 0; at < COUNT; at++) host[at] = at * at % 97;
    cudaMalloc(&memory, sizeof host);
    cudaMemcpy(memory, host, sizeof host, cudaMemcpyHostToDevice);
    cudaResourceDesc linear = {cudaResourceTypeLinear}, pitched = {cudaResourceTypePitch2D};
    linear.res.linear = {memory, two, 32 * sizeof(float2)}, pitched.res.pitch2D = {memory, one, 8, 4, 64};
    modes<float4>("fetch", linear, FETCH, false);
    modes<float4>("pitched", pitched, PLANE, true);

    cudaResourceDesc resources[] = {filled<float>(one, {8, 4}, cudaArraySurfaceLoadStore), filled<float>(one, {8, 4}, cudaArraySurfaceLoadStore),
                                    filled<short>(cudaCreateChannelDesc<short2>(), {8, 4, 2}, cudaArraySurfaceLoadStore | cudaArrayLayered)};
    cudaSurfaceObject_t surfaces[3];
    for (int at = 0; at < 3; at++) cudaCreateSurfaceObject(surfaces + at, resources + at);
    mirror<<<1, dim3(12, 4)>>>(surfaces[0], surfaces[1], surfaces[2], results);
    cudaMemcpy(host, results, 48 * sizeof(float), cudaMemcpyDeviceToHost);
    cudaMemcpy2DFromArray(host + 48, 24, resources[1].res.array.array, 8, 1, 24, 3, cudaMemcpyDeviceToHost);
    for (int at = 0; at < 66; at++) printf("%g%c", host[at], at % 12 == 11 || at == 65 ? '\n' : ' ');
    for (int at = 0; at < 3; at++) cudaDestroySurfaceObject(surfaces[at]), cudaFreeArray(resources[at].res.array.array);
    cudaFree(memory);
    cudaFree(results);
}
