#include <cstdio>

struct Polynomial {
    int degree;
    int *coefficients;
};

__global__ void evaluate(const Polynomial *p, int *out) {
    int x = threadIdx.x, value = 0;
    for (int k = p->degree; k >= 0; k--)
        value = value * x + p->coefficients[k];
    out[x] = value;
}

int main() {
    Polynomial p;
    p.degree = 2;
    p.coefficients = new int[3]{1, 2, 3};
    Polynomial *dP;
    int *dOut;
    cudaMalloc(&dP, sizeof(Polynomial));
    cudaMalloc(&dOut, 4 * sizeof(int));
    Polynomial mirror = p;
    cudaMalloc(&mirror.coefficients, 3 * sizeof(int));
    cudaMemcpy(mirror.coefficients, p.coefficients, 3 * sizeof(int), cudaMemcpyHostToDevice);
    cudaMemcpy(dP, &mirror, sizeof(Polynomial), cudaMemcpyHostToDevice);
    evaluate<<<1, 4>>>(dP, dOut);
    int out[4] = {0};
    cudaMemcpy(out, dOut, sizeof(out), cudaMemcpyDeviceToHost);
    printf("%d %d %d %d\n", out[0], out[1], out[2], out[3]);
    cudaFree(mirror.coefficients);
    cudaFree(dOut);
    cudaFree(dP);
    delete[] p.coefficients;
}
