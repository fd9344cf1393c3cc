// Textures and surfaces. The argument names a mistake.
#include <cstdio>
#include <cstring>

constexpr int SIDE = 16, ROW = SIDE * sizeof(int);
const char *mistake;
bool is(const char *name) { return !strcmp(mistake, name); }

__global__ void add_row(cudaTextureObject_t texture, int *out) {
    out[threadIdx.x] += tex2D<int>(texture, threadIdx.x, 3);  // freed use_after_free
}

__global__ void last_row(cudaTextureObject_t texture, int *out) {
    if (tex2D<int>(texture, threadIdx.x, SIDE - 1) > 0) out[threadIdx.x]++;  // unwritten uninitialized_read
}

__global__ void fetch(cudaTextureObject_t texture, int *out, int first) {
    out[threadIdx.x] += tex1Dfetch<int>(texture, first + threadIdx.x);  // long out_of_bounds
}

__global__ void paint(cudaSurfaceObject_t surface, int step) {
    surf2Dwrite(int(threadIdx.x), surface, step * threadIdx.x, 0);  // race data_race
}

cudaTextureObject_t texture_of(cudaResourceDesc resource) {
    cudaTextureDesc sampling = {};
    cudaTextureObject_t texture;
    cudaCreateTextureObject(&texture, &resource, &sampling, nullptr);
    return texture;
}

int main(int, char **arguments) {
    mistake = arguments[1];
    int values[SIDE * SIDE], *out, *line;
    for (int at = 0; at < SIDE * SIDE; at++) values[at] = at;
    cudaMalloc(&out, ROW), cudaMalloc(&line, ROW);
    cudaMemset(out, 0, ROW), cudaMemcpy(line, values, ROW, cudaMemcpyHostToDevice);
    cudaChannelFormatDesc format = cudaCreateChannelDesc<int>();
    cudaResourceDesc of_array = {}, of_line = {cudaResourceTypeLinear};
    cudaArray_t &array = of_array.res.array.array;
    cudaMallocArray(&array, &format, SIDE, SIDE, cudaArraySurfaceLoadStore);
    cudaMemcpy2DToArray(array, 0, is("outside"), values, ROW, ROW, SIDE - is("unwritten"), cudaMemcpyHostToDevice);  // outside out_of_bounds

    of_line.res.linear = {line, format, size_t(is("long") ? 2 * ROW : ROW)};
    cudaTextureObject_t picture = texture_of(of_array), other = texture_of(of_array), samples = texture_of(of_line);
    cudaSurfaceObject_t surface;
    cudaCreateSurfaceObject(&surface, &of_array);
    paint<<<1, SIDE>>>(surface, is("race") ? 0 : sizeof(int));
    fetch<<<1, SIDE>>>(samples, out, 4);
    last_row<<<1, SIDE>>>(picture, out);
    if (is("destroyed")) cudaDestroyTextureObject(other);
    add_row<<<1, SIDE>>>(other, out);  // destroyed use_after_free
    if (is("freed")) cudaFreeArray(array);
    add_row<<<1, SIDE>>>(picture, out);
    cudaMemcpy(values, out, ROW, cudaMemcpyDeviceToHost);
    printf("%d %d\n", values[0], values[SIDE - 1]);
    if (!is("freed")) cudaFreeArray(array);
    cudaFree(out), cudaFree(line);
}
