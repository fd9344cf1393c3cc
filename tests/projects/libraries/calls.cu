// Prints what cuBLAS and cuRAND answer to good and bad calls. calls.h100.txt has what NVIDIA's printed,
// less cuBLAS's own lines that start with " ** On entry".
// Every result is a small whole number or a short fraction, so the order of sums makes no difference.
#include <curand.h>

#include <cmath>
#include <cstdio>
#include <initializer_list>
#include <vector>

#include "blas.h"

constexpr int LEN = 64;
constexpr auto N = CUBLAS_OP_N, T = CUBLAS_OP_T;
cublasHandle_t h;

// Managed, so that the host can set and print it.
template <class E> struct Array {
    E *at;
    Array() { cudaMallocManaged(&at, LEN * sizeof(E)); }
    ~Array() { cudaFree(at); }
    operator E *() { return at; }

    E *count(int first, int period = 7) {
        cudaDeviceSynchronize();
        for (int i = 0; i < LEN; i++) at[i] = float(first + i % period);
        return at;
    }

    E *nans() {
        cudaDeviceSynchronize();
        for (int i = 0; i < LEN; i++) at[i] = NAN;
        return at;
    }

    void print(int len) {
        cudaDeviceSynchronize();
        for (int i = 0; i < len; i++) std::isnan(float(at[i])) ? printf(" nan") : printf(" %.5g", float(at[i]) + 0.0);
    }
};

#define STATUS(call) printf("%s: %d\n", #call, int(call))
#define ARRAY(array, len, call) (printf("%s: %d,", #call, int(call)), array.print(len), puts(""))
#define VALUE(value, call) (value = 99, printf("%s: %d,", #call, int(call)), printf(" %.5g\n", double(value)))

void handles() {
    cublasPointerMode_t pointers;
    cublasMath_t math;
    cublasAtomicsMode_t atomics;
    cudaStream_t stream, same;
    Array<double> workspace;
    int version;
    STATUS(cublasCreate(&h));
    STATUS(cublasGetVersion(h, &version));
    STATUS(cublasGetVersion(nullptr, &version));
    STATUS(cublasGetProperty(MAJOR_VERSION, &version));
    STATUS(cublasGetProperty(libraryPropertyType(3), &version));
    STATUS(cublasDestroy(nullptr));
    STATUS(cublasSetStream(nullptr, 0));
    cudaStreamCreate(&stream);
    STATUS(cublasSetStream(h, stream));
    STATUS(cublasGetStream(h, &same));
    printf("same %d\n", same == stream);
    STATUS(cublasGetStream(h, nullptr));
    STATUS(cublasSetStream(h, 0));
    cudaStreamDestroy(stream);
    for (int mode : {1, 2, 0}) {
        printf("modes %d: %d", mode, cublasSetPointerMode(h, cublasPointerMode_t(mode)));
        printf(" %d", cublasSetAtomicsMode(h, cublasAtomicsMode_t(mode)));
        cublasGetPointerMode(h, &pointers), cublasGetAtomicsMode(h, &atomics);
        printf(", %d %d\n", pointers, atomics);
    }
    for (int mode : {1, 2, 3, 4, 5, 15, 16, 19, 32, 0}) {
        printf("math %d: %d", mode, cublasSetMathMode(h, cublasMath_t(mode)));
        cublasGetMathMode(h, &math);
        printf(", %d\n", math);
    }
    STATUS(cublasSetWorkspace(h, workspace + 1, 256));
    STATUS(cublasSetWorkspace(h, workspace, 512));
    STATUS(cublasSetWorkspace(h, nullptr, 0));
    STATUS(cublasSetStream(h, 0));
    for (int status : {0, 1, 2, 3, 7, 8, 11, 13, 14, 15, 16})
        printf("%s: %s\n", cublasGetStatusName(cublasStatus_t(status)), cublasGetStatusString(cublasStatus_t(status)));
}

void copies() {
    Array<float> d;
    float host[LEN];
    for (int i = 0; i < LEN; i++) host[i] = 10 + i;
    ARRAY(d, 6, cublasSetVector(4, 4, host, 1, d.count(0), 1));
    ARRAY(d, 8, cublasSetVector(3, 4, host, 2, d.count(0), 3));
    ARRAY(d, 8, cublasSetVectorAsync(2, 8, host, 2, d.count(0), 1, 0));
    ARRAY(d, 8, cublasSetMatrix(2, 2, 4, host, 3, d.count(0), 4));
    ARRAY(d, 8, cublasSetMatrixAsync(2, 3, 4, host, 5, d.count(0), 2, 0));
    VALUE(host[2], cublasGetVector(2, 4, d.count(0), 3, host, 2));
    VALUE(host[3], cublasGetMatrix(2, 2, 4, d.count(0), 4, host, 2));
    STATUS(cublasSetVector(0, 4, host, 1, d, 1));
    STATUS(cublasSetVector(0, 4, host, 0, d, 1));
    STATUS(cublasSetVector(-1, 4, host, 1, d, 1));
    STATUS(cublasSetVector(2, 0, host, 1, d, 1));
    STATUS(cublasSetVector(2, 4, host, 0, d, 1));
    STATUS(cublasGetVector(2, 4, d, 1, host, -1));
    STATUS(cublasSetMatrix(0, 2, 4, host, 1, d, 1));
    STATUS(cublasSetMatrix(0, 2, 4, host, 0, d, 0));
    STATUS(cublasSetMatrix(-1, 2, 4, host, 1, d, 1));
    STATUS(cublasSetMatrix(2, 2, 0, host, 2, d, 2));
    STATUS(cublasSetMatrix(3, 1, 4, host, 2, d, 2));
    STATUS(cublasSetMatrix(3, 2, 4, host, 2, d, 3));
    STATUS(cublasGetMatrix(3, 2, 4, d, 2, host, 3));
    STATUS(cudaGetLastError());
}

void level_1() {
    Array<float> x, y, s;
    Array<double> u, v;
    float two = 2, three = 3, zero = 0, result;
    double half = 0.5, wide;
    int index;
    int64_t long_index;
    for (int n : {3, 0, -1})
        for (int inc : {2, 0, -2}) {
            if (n <= 0 && inc != 2) continue;
            printf("n %d, inc %d\n", n, inc);
            ARRAY(x, 6, cublasSscal(h, n, &two, x.count(1), inc));
            ARRAY(y, 4, cublasSaxpy(h, n, &two, x.count(1), inc, y.count(3), 1));
            ARRAY(y, 4, cublasScopy(h, n, x.count(1), inc, y.count(3), 1));
            VALUE(result, cublasSdot(h, n, x.count(1), inc, y.count(3), 1, &result));
            VALUE(result, cublasSasum(h, n, x.count(-3), inc, &result));
            VALUE(result, cublasSnrm2(h, n, x.count(-3), inc, &result));
            VALUE(index, cublasIsamax(h, n, x.count(-1), inc, &index));
            VALUE(index, cublasIsamin(h, n, x.count(-3), inc, &index));
            if (inc == 0) continue;
            ARRAY(y, 6, cublasSswap(h, n, x.count(1), 1, y.count(3), inc));
            ARRAY(y, 6, cublasSrot(h, n, x.count(1), 1, y.count(3), inc, &two, &three));
            x.print(4), puts("");
        }
    ARRAY(x, 3, cublasSscal(h, 2, &zero, x.nans(), 1));
    ARRAY(y, 3, cublasSaxpy(h, 2, &zero, x.nans(), 1, y.count(1), 1));
    ARRAY(x, 4, cublasSaxpy(h, 3, &two, x.count(1), 1, x, 1));
    ARRAY(v, 4, cublasDaxpy(h, 3, &half, u.count(1), 1, v.count(3), 1));
    VALUE(wide, cublasDdot(h, 9, u.count(1), 1, v.count(3), 2, &wide));
    VALUE(wide, cublasDnrm2(h, 2, u.count(3), 1, &wide));
    VALUE(index, cublasIdamax(h, 20, u.count(1), 1, &index));
    VALUE(long_index, cublasIsamax_64(h, 20, x.count(-9), 1, &long_index));
    ARRAY(y, 4, cublasAxpyEx(h, 3, &two, CUDA_R_32F, x.count(1), CUDA_R_32F, 1, y.count(3), CUDA_R_32F, 1, CUDA_R_32F));
    ARRAY(x, 4, cublasScalEx(h, 3, &two, CUDA_R_32F, x.count(1), CUDA_R_32F, 1, CUDA_R_32F));
    VALUE(result, cublasDotEx(h, 3, x.count(1), CUDA_R_32F, 1, y.count(3), CUDA_R_32F, 1, &result, CUDA_R_32F, CUDA_R_32F));
    VALUE(result, cublasNrm2Ex(h, 2, x.count(3), CUDA_R_32F, 1, &result, CUDA_R_32F, CUDA_R_32F));
    for (float a : {3, -4, 0})
        for (float b : {4, -3, 0}) {
            float given[4] = {a, b};
            printf("rotg %g %g: %d,", a, b, cublasSrotg(h, given, given + 1, given + 2, given + 3));
            printf(" %.4g %.4g %.4g %.4g\n", given[0] + 0., given[1] + 0., given[2] + 0., given[3] + 0.);
        }
    for (float flag : {-2, -1, 0, 1}) {
        float param[] = {flag, 2, 3, 4, 5};
        ARRAY(x, 3, cublasSrotm(h, 2, x.count(1), 1, y.count(3), 1, param));
        y.print(3), puts("");
    }
    // What param holds depends on its flag, so it shows what that does to the two unit vectors.
    for (auto given : {std::vector{2., 3., 4., 1.}, {2, 3, 1, 4}, {2, 0, 1, 4}, {-1, 3, 1, 4}, {1e9, 1e-9, 2, 1}}) {
        double *d = given.data(), param[5] = {};
        printf("rotmg: %d,", cublasDrotmg(h, d, d + 1, d + 2, d + 3, param));
        printf(" %.5g %.5g %.5g, flag %g,", d[0], d[1], d[2], param[0]);
        u.count(0, 2), v.count(0, 2);
        cublasDrotm(h, 2, u, 1, v + 1, 1, param);
        u.print(2), v.print(3), puts("");
    }
    STATUS(cublasSscal(nullptr, 2, &two, x, 1));

    cublasSetPointerMode(h, CUBLAS_POINTER_MODE_DEVICE);
    ARRAY(y, 3, cublasSaxpy(h, 2, s.count(5), x.count(1), 1, y.count(3), 1));
    ARRAY(s, 2, cublasSdot(h, 2, x.count(1), 1, y.count(3), 1, s.count(5)));
    ARRAY(s, 2, cublasSasum(h, 0, x, 1, s.count(5)));
    ARRAY(s, 4, (s.count(3), cublasSrotg(h, s, s + 1, s + 2, s + 3)));
    ARRAY(y, 4, (s.count(-1), cublasSgemm(h, N, N, 2, 2, 2, s, x.count(1), 2, x, 2, s + 1, y.nans(), 2)));
    ARRAY(y, 4, (s.count(0), cublasSgemm(h, N, N, 2, 2, 2, s, x.nans(), 2, x, 2, s + 2, y.count(1), 2)));
    cublasSetPointerMode(h, CUBLAS_POINTER_MODE_HOST);
}

void matrices() {
    Array<float> a, b, c;
    Array<double> u, v, w;
    float two = 2, three = 3, zero = 0;
    double half = 0.5;
    for (auto op : {N, T, CUBLAS_OP_C}) {
        ARRAY(c, 7, cublasSgemv(h, op, 2, 3, &two, a.count(1), 4, b.count(2), -2, &three, c.count(0), 2));
        for (auto other : {N, T}) {
            ARRAY(c, 9, cublasSgemm(h, op, other, 2, 3, 4, &two, a.count(1), 5, b.count(2), 6, &three, c.count(0), 3));
            ARRAY(c, 9, cublasSgeam(h, op, other, 2, 3, &two, a.count(1), 5, &three, b.count(2), 6, c.count(0), 3));
        }
    }
    ARRAY(c, 9, cublasSger(h, 2, 3, &two, a.count(1), 2, b.count(2), -1, c.count(0), 3));
    ARRAY(c, 3, cublasSger(h, 2, 3, &zero, a.nans(), 2, b.nans(), 1, c.count(0), 3));
    ARRAY(w, 4, cublasDgemm(h, N, T, 2, 2, 3, &half, u.count(1), 2, v.count(2), 2, &half, w.count(0), 2));
    ARRAY(w, 4, cublasDgemv(h, N, 3, 2, &half, u.count(1), 3, v.count(2), 1, &half, w.count(0), 1));
    ARRAY(c, 4, cublasSgemm_64(h, N, N, 2, 2, 2, &two, a.count(1), 2, b.count(2), 2, &zero, c.nans(), 2));

    puts("what a zero leaves unread");
    ARRAY(c, 4, cublasSgemm(h, N, N, 2, 2, 2, &zero, a.nans(), 2, b.nans(), 2, &three, c.count(1), 2));
    ARRAY(c, 4, cublasSgemm(h, N, N, 2, 2, 0, &two, a, 2, b, 1, &three, c.count(1), 2));
    ARRAY(c, 3, cublasSgemv(h, N, 2, 2, &two, a.count(1), 2, b.count(1), 1, &zero, c.nans(), 1));
    ARRAY(c, 3, cublasSgemv(h, N, 2, 2, &zero, a.nans(), 2, b.nans(), 1, &three, c.count(1), 1));
    ARRAY(c, 3, cublasSgemv(h, N, 2, 0, &two, a, 2, b, 1, &three, c.count(1), 1));
    ARRAY(c, 4, cublasSgeam(h, T, N, 2, 2, &two, a.count(1), 2, &zero, b.nans(), 2, c.nans(), 2));
    ARRAY(c, 4, cublasSgeam(h, N, N, 2, 2, &zero, a.nans(), 2, &zero, b.nans(), 2, c.nans(), 2));
    ARRAY(c, 4, cublasSgeam(h, N, T, 2, 2, &two, c.count(1), 2, &three, b.count(1), 2, c, 2));

    puts("refusals");
    STATUS(cublasSgemm(h, cublasOperation_t(3), N, 2, 2, 2, &two, a.count(1), 2, b.count(1), 2, &zero, c, 2));
    STATUS(cublasSgemm(h, N, cublasOperation_t(4), 2, 2, 2, &two, a, 2, b, 2, &zero, c, 2));
    STATUS(cublasSgemm(h, N, N, 2, -1, 2, &two, a, 2, b, 2, &zero, c, 2));
    STATUS(cublasSgemm(h, N, N, 3, 2, 2, &two, a, 2, b, 2, &zero, c, 3));
    STATUS(cublasSgemm(h, N, T, 2, 3, 2, &two, a, 2, b, 2, &zero, c, 2));
    STATUS(cublasSgemm(h, T, N, 3, 2, 2, &two, a, 2, b, 2, &zero, c, 2));
    STATUS(cublasSgemm(h, N, N, 3, 2, 2, &zero, a, 2, b, 2, &zero, c, 3));
    STATUS(cublasSgemm(h, N, N, 0, 2, 2, &two, a, 0, b, 2, &zero, c, 1));
    STATUS(cublasSgemm(h, N, N, 2, 2, 0, &two, a, 2, b, 0, &zero, c, 2));
    STATUS(cublasSgemm(h, N, N, 3, 1, 1, &two, a, 1, b, 1, &zero, c, 1));
    STATUS(cublasSgemm(h, N, N, 0, 2, 2, &two, nullptr, 1, nullptr, 2, &zero, nullptr, 1));
    STATUS(cublasSgemv(h, T, 3, 2, &two, a, 2, b, 1, &zero, c, 1));
    STATUS(cublasSgemv(h, N, 0, 2, &two, a, 0, b, 1, &zero, c, 1));
    STATUS(cublasSgemv(h, N, 2, 2, &two, a, 2, b, 0, &zero, c, 1));
    STATUS(cublasSgemv(h, N, 2, 2, &two, a, 2, b, 1, &zero, c, 0));
    STATUS(cublasSger(h, 2, 2, &two, a, 0, b, 1, c, 2));
    STATUS(cublasSger(h, 3, 2, &two, a, 1, b, 1, c, 2));
    STATUS(cublasSgeam(h, T, N, 2, 3, &two, a, 2, &three, b, 2, c, 2));
    STATUS(cublasSgeam(h, T, N, 3, 2, &two, a, 2, &zero, b, 2, c, 3));
    STATUS(cublasSgeam(h, N, N, 0, 2, &two, a, 0, &three, b, 0, c, 0));
    STATUS(cublasSgeam(h, T, N, 2, 2, &two, c, 2, &three, b, 2, c, 2));
    STATUS(cublasSgeam(h, N, T, 2, 2, &two, a, 2, &zero, c, 2, c, 2));
    STATUS(cublasSgeam(h, N, N, 2, 2, &two, a, 2, &three, c, 3, c, 2));
    STATUS(cudaGetLastError());
}

void batches() {
    Array<float> a, b, c;
    float two = 2, three = 3, **table;
    cudaMallocManaged(&table, 6 * sizeof *table);
    for (int i = 0; i < 2; i++) table[i] = a + 5 * i, table[2 + i] = b + 1 - i, table[4 + i] = c + 4 - 4 * i;
    auto untyped = (void **)table;
    auto F = CUDA_R_32F;
    a.count(1), b.count(2);
    for (int count : {2, 0, -1}) {
        ARRAY(c, 9, (c.count(0), cublasSgemmBatched(h, N, T, 2, 2, 3, &two, table, 2, table + 2, 2, &three, table + 4, 2, count)));
        ARRAY(c, 9, cublasSgemmStridedBatched(h, N, N, 2, 2, 3, &two, a, 2, 5, b, 3, 0, &three, c.count(0), 2, 5, count));
        ARRAY(c, 7, (c.count(0), cublasSgemvBatched(h, N, 2, 3, &two, table, 2, table + 2, 1, &three, table + 4, 1, count)));
        ARRAY(c, 7, cublasSgemvStridedBatched(h, T, 2, 3, &two, a, 2, 5, b, 1, 2, &three, c.count(0), 1, 3, count));
    }
    ARRAY(c, 9, cublasSgemmStridedBatched(h, N, N, 2, 2, 3, &two, a + 9, 2, -5, b, 3, 1, &three, c.count(0), 4, 2, 2));
    ARRAY(c, 9, (c.count(0), cublasGemmBatchedEx(h, N, N, 2, 2, 2, &two, untyped, F, 2, untyped + 2, F, 2, &three, untyped + 4, F, 2, 2, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT)));
    ARRAY(c, 9, cublasGemmStridedBatchedEx(h, N, N, 2, 2, 2, &two, a, F, 2, 4, b, F, 2, 4, &three, c.count(0), F, 2, 4, 2, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
    cudaFree(table);
}

void types() {
    Array<__half> a, b, c;
    Array<__nv_bfloat16> u, v;
    Array<float> f;
    Array<signed char> bytes;
    Array<int> sums;
    __half two = 2.f, three = 3.f;
    float one = 1, zero = 0;
    int whole[] = {2, 1};
    auto H = CUDA_R_16F, B = CUDA_R_16BF, F = CUDA_R_32F, D = CUDA_R_64F, I = CUDA_R_8I;
    auto any = CUBLAS_GEMM_DEFAULT;
    ARRAY(c, 5, cublasHgemm(h, N, N, 2, 2, 3, &two, a.count(1), 2, b.count(2), 3, &three, c.count(0), 2));
    ARRAY(c, 9, cublasHgemmStridedBatched(h, N, N, 2, 2, 3, &two, a, 2, 1, b, 3, 2, &three, c.count(0), 2, 4, 2));
    ARRAY(c, 5, cublasGemmEx(h, N, N, 2, 2, 3, &two, a, H, 2, b, H, 3, &three, c.count(0), H, 2, CUBLAS_COMPUTE_16F, any));
    ARRAY(f, 5, cublasGemmEx(h, N, N, 2, 2, 3, &one, a, H, 2, b, H, 3, &one, f.count(0), F, 2, CUBLAS_COMPUTE_32F, any));
    ARRAY(v, 5, cublasGemmEx(h, T, N, 2, 2, 3, &one, u.count(1), B, 3, u, B, 3, &zero, v.count(0), B, 2, CUBLAS_COMPUTE_32F, any));
    ARRAY(c, 5, cublasSgemmEx(h, N, N, 2, 2, 3, &one, a, H, 2, b, H, 3, &one, c.count(0), H, 2));
    ARRAY(sums, 9, cublasGemmEx(h, T, N, 4, 4, 4, whole, bytes.count(-3), I, 4, bytes, I, 4, whole + 1, sums.count(0), CUDA_R_32I, 4, CUBLAS_COMPUTE_32I, any));

    puts("the types that are taken, by compute type: of A and B, and of C");
    Array<double> in, out;
    double zeros[2] = {};
    cudaMemset(in, 0, LEN * sizeof(double));
    for (int compute : {64, 65, 68, 69, 70, 71, 72, 73, 74, 75, 77}) {
        printf("%d:", compute);
        for (auto from : {H, B, F, D, I})
            for (auto to : {H, B, F, D, I, CUDA_R_32I}) {
                int status = cublasGemmEx(h, T, N, 4, 4, 4, zeros, in, from, 4, in, from, 4, zeros, out, to, 4, cublasComputeType_t(compute), any);
                if (status != CUBLAS_STATUS_NOT_SUPPORTED) printf(" %d>%d=%d", from, to, status);
            }
        puts("");
    }
    STATUS(cublasGemmEx(h, N, N, 2, 2, 2, &one, a, H, 2, f, F, 2, &zero, out, F, 2, CUBLAS_COMPUTE_32F, any));
    STATUS(cublasGemmEx(h, N, N, 2, 2, 2, &one, a, H, 2, b, H, 2, &zero, f, F, 2, cublasComputeType_t(99), any));
    STATUS(cublasGemmEx(h, N, N, 2, 2, 2, &one, a, H, 2, b, H, 2, &zero, f, F, 2, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT_TENSOR_OP));
}

void generators(bool is_on_host) {
    Array<double> d;
    void *out = d.at;
    for (int type : {100, 121, 141, 142, 161, 200, 202, 203, 204, 7}) {
        curandGenerator_t g;
        auto create = is_on_host ? curandCreateGeneratorHost : curandCreateGenerator;
        int status = create(&g, curandRngType_t(type));
        printf("%s generator %d: %d", is_on_host ? "host" : "device", type, status);
        if (status == 0) {
            printf(", seed %d", curandSetPseudoRandomGeneratorSeed(g, 7));
            printf(", offset %d", curandSetGeneratorOffset(g, 4));
            printf(", stream %d", curandSetStream(g, 0));
            printf(", dimensions");
            for (int dimensions : {0, 20001, 3}) printf(" %d", curandSetQuasiRandomGeneratorDimensions(g, dimensions));
            printf(", orderings");
            for (int order : {7, 100, 102, 103, 104, 201, 101}) printf(" %d", curandSetGeneratorOrdering(g, curandOrdering_t(order)));
            printf(", seeds %d", curandGenerateSeeds(g));
            for (int n : {6, 3, 4, 0}) {
                printf("\n  %d: %d", n, curandGenerate(g, (unsigned *)out, n));
                printf(" %d", curandGenerateLongLong(g, (unsigned long long *)out, n));
                printf(" %d", curandGenerateUniform(g, (float *)out, n));
                printf(" %d", curandGenerateUniformDouble(g, d, n));
                printf(" %d", curandGenerateNormal(g, (float *)out, n, 0, 1));
                printf(" %d", curandGenerateNormalDouble(g, d, n, 0, 1));
                printf(" %d", curandGenerateLogNormal(g, (float *)out, n, 0, 1));
                printf(" %d", curandGenerateLogNormalDouble(g, d, n, 0, 1));
                printf(" %d", curandGeneratePoisson(g, (unsigned *)out, n, 4));
            }
            printf(", lambda %d", curandGeneratePoisson(g, (unsigned *)out, 6, 0));
            printf(", destroy %d", curandDestroyGenerator(g));
        }
        puts("");
        cudaDeviceSynchronize();
    }
}

// The numbers themselves differ, so it prints their mean and their deviation, rounded.
template <class E, class Generate> void moments(const char *name, Generate generate) {
    constexpr int COUNT = 20000;
    std::vector<E> values(COUNT);
    E *numbers;
    cudaMalloc(&numbers, sizeof(E) * COUNT);
    int status = generate(numbers, COUNT);
    cudaMemcpy(values.data(), numbers, sizeof(E) * COUNT, cudaMemcpyDeviceToHost);
    double sum = 0, squares = 0;
    for (double value : values) sum += value, squares += value * value;
    printf("%s: %d, %.1f %.1f\n", name, status, sum / COUNT, sqrt(squares / COUNT - sum * sum / COUNT / COUNT));
    cudaFree(numbers);
}

void random_numbers() {
    curandGenerator_t g, on_host;
    int version;
    STATUS(curandGetVersion(&version));
    STATUS(curandGenerateUniform(nullptr, nullptr, 0));
    STATUS(curandDestroyGenerator(nullptr));
    curandCreateGenerator(&g, CURAND_RNG_PSEUDO_DEFAULT);
    moments<float>("uniform", [&](float *to, int n) { return curandGenerateUniform(g, to, n); });
    moments<float>("normal", [&](float *to, int n) { return curandGenerateNormal(g, to, n, 5, 2); });
    moments<double>("normal", [&](double *to, int n) { return curandGenerateNormalDouble(g, to, n, -3, 0.5); });
    moments<float>("log-normal", [&](float *to, int n) { return curandGenerateLogNormal(g, to, n, 1, 0.25); });
    moments<unsigned>("Poisson", [&](unsigned *to, int n) { return curandGeneratePoisson(g, to, n, 4); });
    curandDestroyGenerator(g);

    Array<float> d;
    float whole[8];
    curandCreateGenerator(&g, CURAND_RNG_PSEUDO_DEFAULT);
    curandCreateGeneratorHost(&on_host, CURAND_RNG_PSEUDO_DEFAULT);
    curandSetPseudoRandomGeneratorSeed(g, 5), curandSetPseudoRandomGeneratorSeed(on_host, 5);
    curandGenerateUniform(on_host, whole, 8);
    auto position = [&](const char *after) {
        curandGenerateUniform(g, d, 2);
        cudaDeviceSynchronize();
        int at = 0;
        while (at < 8 && whole[at] != d.at[0]) at++;
        printf("after %s it is at %d\n", after, at);
    };
    position("its seed");
    position("two numbers");
    curandSetPseudoRandomGeneratorSeed(g, 5), position("the same seed");
    curandSetGeneratorOffset(g, 3), position("an offset");
    curandSetPseudoRandomGeneratorSeed(g, 5), position("the same seed");
    curandGenerateSeeds(g), position("new seeds");
    curandSetPseudoRandomGeneratorSeed(g, 6), position("another seed");
    curandDestroyGenerator(g), curandDestroyGenerator(on_host);
}

int main() {
    setvbuf(stdout, nullptr, _IOLBF, 0);
    handles(), copies(), level_1(), matrices(), batches(), types();
    STATUS(cublasDestroy(h));
    generators(false), generators(true), random_numbers();
    STATUS(cudaDeviceSynchronize());
}
