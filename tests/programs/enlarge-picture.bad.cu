#include <stdio.h>
#include <string.h>

#define W 64
#define H 48

__global__ void enlarge(cudaTextureObject_t source, unsigned char *big) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    big[y * 2 * W + x] = tex2D<unsigned char>(source, x / 2, y / 2);
}

int main() {
    static unsigned char small[W * H], big[4 * W * H];
    for (int i = 0; i < W * H; i++) small[i] = 1 + i % 250;
    cudaChannelFormatDesc format = cudaCreateChannelDesc<unsigned char>();
    cudaArray_t array;
    cudaMallocArray(&array, &format, W, H);
    cudaMemcpy(array, small, W * H, cudaMemcpyHostToDevice); // BUG invalid_argument

    cudaResourceDesc resource;
    memset(&resource, 0, sizeof(resource));
    resource.resType = cudaResourceTypeArray;
    resource.res.array.array = array;
    cudaTextureDesc sampling;
    memset(&sampling, 0, sizeof(sampling));
    sampling.filterMode = cudaFilterModePoint;
    sampling.readMode = cudaReadModeElementType;
    cudaTextureObject_t texture;
    cudaCreateTextureObject(&texture, &resource, &sampling, NULL);

    unsigned char *d_big;
    cudaMalloc(&d_big, sizeof(big));
    enlarge<<<dim3(2 * W / 16, 2 * H / 16), dim3(16, 16)>>>(texture, d_big);
    cudaMemcpy(big, d_big, sizeof(big), cudaMemcpyDeviceToHost);
    printf("%d %d %d\n", big[0], big[7], big[sizeof(big) - 1]);
    cudaDestroyTextureObject(texture);
    cudaFreeArray(array);
    cudaFree(d_big);
    return 0;
}
