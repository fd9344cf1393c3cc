// NVIDIA's closed libraries between the program's own kernels: a.out MISTAKE
// Each line that can be blamed ends with the name of its mistake, and the kind of finding.
#include <cublasLt.h>
#include <cublas_v2.h>
#include <cufft.h>
#include <curand.h>
#include <cusparse.h>

#include <cstdio>
#include <cstring>
#include <vector>

constexpr int SIDE = 64, LEN = SIDE * SIDE;
const float ONE = 1, ZERO = 0;
const char *mistake;
std::vector<void *> arrays;

bool is(const char *name) { return !strcmp(mistake, name); }

template <class T> T *allocate(size_t len) {
    T *array;
    cudaMalloc(&array, len * sizeof(T));
    arrays.push_back(array);
    return array;
}

template <class T> T fetch(const T *from) {
    T value;
    cudaMemcpy(&value, from, sizeof value, cudaMemcpyDeviceToHost);
    return value;
}

__global__ void fill(float *numbers, float value) { numbers[blockIdx.x * SIDE + threadIdx.x] = value; }

__global__ void count_positive(const float *numbers, int *count) {
    if (numbers[blockIdx.x * SIDE + threadIdx.x] > 0) atomicAdd(count, 1);  // short uninitialized_read
}

__global__ void diagonal(int *starts, int *columns) {
    starts[threadIdx.x + 1] = threadIdx.x + 1, columns[threadIdx.x] = threadIdx.x;
    if (threadIdx.x == 0) starts[0] = 0;
}

int positive_in(const float *numbers) {
    int *count = allocate<int>(1);
    cudaMemset(count, 0, sizeof *count);
    count_positive<<<SIDE, SIDE>>>(numbers, count);
    return fetch(count);
}

void blas(const float *ones) {
    float *twos = allocate<float>(LEN), *product = allocate<float>(LEN), *managed, dot;
    cudaStream_t stream, same;
    cublasHandle_t handle;
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    cublasCreate(&handle);
    cublasSetStream(handle, stream);
    cublasGetStream(handle, &same);
    fill<<<SIDE, SIDE>>>(twos, 2);
    if (!is("unordered")) cudaDeviceSynchronize();
    cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, SIDE, SIDE, SIDE, &ONE, twos, SIDE, twos, SIDE, &ZERO, product, SIDE);  // unordered missing_sync
    cudaMallocManaged(&managed, LEN * sizeof *managed);
    cublasSdot(handle, LEN, twos, 1, twos, 1, &dot);
    cublasScopy(handle, LEN, product, 1, managed, 1);
    cublasSasum(handle, 2, product, 1, managed);
    printf("cuBLAS %d %g %g %g %g\n", same == stream, fetch(product + LEN - 1), dot, managed[0], managed[LEN - 1]);

    const float *batch[] = {ones, twos, allocate<float>(LEN), allocate<float>(LEN)};
    auto table = allocate<float *>(4);
    cudaMemcpy(table, batch, sizeof batch, cudaMemcpyHostToDevice);
    cudaDeviceSynchronize();
    cublasSgemmBatched(handle, CUBLAS_OP_N, CUBLAS_OP_N, SIDE, SIDE, SIDE, &ONE, table, SIDE, table, SIDE, &ZERO, table + 2, SIDE, 2);
    cudaStreamSynchronize(stream);
    printf("batch %g %g\n", fetch(batch[2]), fetch(batch[3]));
    cudaFree(managed);
    if (is("freed")) cublasSscal(handle, LEN, &ONE, managed, 1);  // freed use_after_free
    cublasDestroy(handle);
    cudaStreamDestroy(stream);
}

void with_bias(const float *ones) {
    cublasLtHandle_t handle;
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t square;
    cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_BIAS;
    float *sum = allocate<float>(LEN);
    cublasLtCreate(&handle);
    cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F);
    cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue, sizeof epilogue);
    cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &ones, sizeof ones);
    cublasLtMatrixLayoutCreate(&square, CUDA_R_32F, SIDE, SIDE, SIDE);
    cublasLtMatmul(handle, operation, &ONE, ones, square, ones, square, &ZERO, sum, square, sum, square, nullptr, nullptr, 0, 0);
    printf("bias %g\n", fetch(sum + 1));
    cublasLtMatrixLayoutDestroy(square);
    cublasLtMatmulDescDestroy(operation);
    cublasLtDestroy(handle);
}

void random_numbers() {
    float *numbers = allocate<float>(LEN);
    curandGenerator_t generator;
    curandCreateGenerator(&generator, CURAND_RNG_PSEUDO_DEFAULT);
    curandGenerateNormal(generator, numbers, is("short") ? LEN / 2 : LEN, 100, 0.5);
    printf("cuRAND %d\n", positive_in(numbers));
    curandDestroyGenerator(generator);
}

// All but the first of what it writes are zeros.
void transform(float *ones) {
    auto spectrum = allocate<cufftComplex>(LEN / 2 + 1);
    cufftHandle plan;
    cufftPlan1d(&plan, LEN, CUFFT_R2C, 1);
    cufftExecR2C(plan, ones, spectrum);
    printf("cuFFT %g %d\n", fetch(spectrum).x, positive_in((float *)spectrum));
    cufftDestroy(plan);
}

void sparse(float *ones) {
    int *starts = allocate<int>(SIDE + 1), *columns = allocate<int>(SIDE);
    float *result = allocate<float>(SIDE), three = 3;
    cusparseHandle_t handle;
    cusparseSpMatDescr_t matrix;
    cusparseDnVecDescr_t x, y;
    size_t bytes;
    void *kept;
    cusparseCreate(&handle);
    cusparseCreateCsr(&matrix, SIDE, SIDE, SIDE, starts, columns, ones, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO, CUDA_R_32F);
    cusparseCreateDnVec(&x, SIDE, ones + SIDE, CUDA_R_32F);
    cusparseCreateDnVec(&y, SIDE, result, CUDA_R_32F);
    diagonal<<<1, SIDE>>>(starts, columns);
    auto plain = CUSPARSE_OPERATION_NON_TRANSPOSE;
    cusparseSpMV_bufferSize(handle, plain, &three, matrix, x, &ZERO, y, CUDA_R_32F, CUSPARSE_SPMV_ALG_DEFAULT, &bytes);
    cusparseSpMV(handle, plain, &three, matrix, x, &ZERO, y, CUDA_R_32F, CUSPARSE_SPMV_ALG_DEFAULT, allocate<char>(bytes + 1));
    cusparseDnVecGetValues(y, &kept);
    printf("cuSPARSE %g\n", fetch((float *)kept + SIDE - 1));
    cusparseDestroyDnVec(x);
    cusparseDestroyDnVec(y);
    cusparseDestroySpMat(matrix);
    cusparseDestroy(handle);
}

int main(int, char **arguments) {
    mistake = arguments[1];
    float *ones = allocate<float>(LEN);
    fill<<<SIDE, SIDE>>>(ones, 1);
    blas(ones);
    with_bias(ones);
    random_numbers();
    transform(ones);
    sparse(ones);
    for (void *array : arrays) cudaFree(array);
}
