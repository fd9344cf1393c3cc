#include <cstdio>
#include <new>

class Material {
public:
    __host__ __device__ virtual double stress(double strain) const = 0;
};

class Spring : public Material {
    double stiffness;
public:
    __host__ __device__ explicit Spring(double k) : stiffness(k) {}
    __host__ __device__ double stress(double strain) const override { return stiffness * strain; }
};

__global__ void respond(const Material *model, double *out) {
    out[threadIdx.x] = model->stress(0.5 * threadIdx.x); // BUG device_access_to_host_memory
}

int main() {
    void *place;
    double *out;
    cudaMallocManaged(&place, sizeof(Spring));
    cudaMallocManaged(&out, 32 * sizeof(double));
    for (int i = 0; i < 32; i++) out[i] = -1;
    Material *model = new (place) Spring(200.0); // BUG device_access_to_host_memory
    respond<<<1, 32>>>(model, out); // BUG device_access_to_host_memory
    cudaError_t status = cudaDeviceSynchronize();
    if (status != cudaSuccess) {
        printf("kernel failed\n");
        return 1;
    }
    printf("%.0f %.0f\n", out[1], out[31]);
    cudaFree(place);
    cudaFree(out);
    return 0;
}
// SAYS constructed on the host
