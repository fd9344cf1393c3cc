#include <cstdio>

const int W = 7, H = 5;

__global__ void addRow(short *image, size_t pitch) {
    short *row = (short *)((char *)image + threadIdx.y * pitch);
    row[threadIdx.x] += 10 * threadIdx.y;
}

int main() {
    short inner[H - 2][W - 2], whole[H][W];
    for (int y = 0; y < H - 2; y++)
        for (int x = 0; x < W - 2; x++) inner[y][x] = x + 1;

    short *image, *copy;
    size_t pitch, copyPitch;
    cudaMallocPitch(&image, &pitch, sizeof(whole[0]), H);
    cudaMallocPitch(&copy, &copyPitch, sizeof(whole[0]), H);
    cudaMemset2D(image, pitch, 0, sizeof(whole[0]), H);
    short *corner = (short *)((char *)image + pitch) + 1;
    cudaMemcpy2D(corner, pitch, inner, sizeof(inner[0]), sizeof(inner[0]), H - 2, cudaMemcpyHostToDevice);

    cudaStream_t stream;
    cudaStreamCreate(&stream);
    addRow<<<1, dim3(W, H), 0, stream>>>(image, pitch);
    cudaMemcpy2DAsync(copy, copyPitch, image, pitch, sizeof(whole[0]), H, cudaMemcpyDeviceToDevice, stream);
    cudaMemset2DAsync(copy, copyPitch, 0xff, sizeof(short), H, stream);
    cudaStreamSynchronize(stream);
    cudaMemcpy2D(whole, sizeof(whole[0]), copy, copyPitch, sizeof(whole[0]), H, cudaMemcpyDefault);

    for (int y = 0; y < H; y++) {
        for (int x = 0; x < W; x++) printf("%3d", whole[y][x]);
        printf("\n");
    }
    cudaStreamDestroy(stream);
    cudaFree(image);
    cudaFree(copy);
}
