#include <cstdio>

__global__ void addDepth(cudaPitchedPtr volume) {
    char *row = (char *)volume.ptr + (threadIdx.z * volume.ysize + threadIdx.y) * volume.pitch;
    ((int *)row)[threadIdx.x] += 100 * threadIdx.z;
}

int main() {
    int corner[2][2][2] = {{{1, 2}, {3, 4}}, {{5, 6}, {7, 8}}}, whole[3][3][4];
    cudaExtent extent = make_cudaExtent(sizeof whole[0][0], 3, 3);
    cudaPitchedPtr volume;
    cudaMalloc3D(&volume, extent);
    cudaMemset3D(volume, 0, extent);

    cudaMemcpy3DParms up = {}, down = {};
    up.srcPtr = make_cudaPitchedPtr(corner, sizeof corner[0][0], 2, 2);
    up.dstPtr = volume;
    up.dstPos = make_cudaPos(sizeof(int), 1, 1);
    up.extent = make_cudaExtent(sizeof corner[0][0], 2, 2);
    up.kind = cudaMemcpyHostToDevice;
    cudaMemcpy3D(&up);
    addDepth<<<1, dim3(4, 3, 3)>>>(volume);
    down.srcPtr = volume;
    down.dstPtr = make_cudaPitchedPtr(whole, sizeof whole[0][0], 4, 3);
    down.extent = extent;
    down.kind = cudaMemcpyDeviceToHost;
    cudaMemcpy3D(&down);

    for (auto &slice : whole) printf("%d %d %d\n", slice[0][0], slice[1][1], slice[2][2]);
    cudaFree(volume.ptr);
}
