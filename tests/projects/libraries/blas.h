// cuBLAS's header comes only with a download of 400 MiB. Where the toolkit lacks it, this declares what the tests call.
#pragma once
#if __has_include(<cublas_v2.h>)
#include <cublas_v2.h>
#else
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <library_types.h>

#include <cstdint>

using cublasHandle_t = struct cublasContext *;
enum cublasStatus_t : int { CUBLAS_STATUS_SUCCESS, CUBLAS_STATUS_NOT_SUPPORTED = 15 };
enum cublasOperation_t : int { CUBLAS_OP_N, CUBLAS_OP_T, CUBLAS_OP_C };
enum cublasPointerMode_t : int { CUBLAS_POINTER_MODE_HOST, CUBLAS_POINTER_MODE_DEVICE };
enum cublasComputeType_t : int { CUBLAS_COMPUTE_16F = 64, CUBLAS_COMPUTE_32F = 68, CUBLAS_COMPUTE_32I = 72 };
enum cublasGemmAlgo_t : int { CUBLAS_GEMM_DEFAULT = -1, CUBLAS_GEMM_DEFAULT_TENSOR_OP = 99 };
enum cublasMath_t : int {};
enum cublasAtomicsMode_t : int {};

// The checker goes by the symbol alone, so any arguments will do that are passed as the real function's are.
template <class... Types> using Function = cublasStatus_t(Types...);
#define PLAIN(name, ...) extern "C" Function<__VA_ARGS__> cublas##name;
#define WITH_HANDLE(name, ...) PLAIN(name, cublasHandle_t, ##__VA_ARGS__)
#define RENAMED(name, symbol, ...) extern "C" Function<cublasHandle_t, ##__VA_ARGS__> cublas##name asm("cublas" symbol);
#define V2(name, ...) RENAMED(name, #name "_v2", ##__VA_ARGS__)

// A pointer and its increment or leading dimension; with a type between them; with a stride after them.
#define IN const void *, int
#define OUT void *, int
#define TYPED_IN const void *, cudaDataType, int
#define TYPED_OUT void *, cudaDataType, int
#define STRIDE long long
#define FACTOR const void *
#define GEMM cublasOperation_t, cublasOperation_t, int, int, int, FACTOR
#define GEMV cublasOperation_t, int, int, FACTOR
#define HOW cublasComputeType_t, cublasGemmAlgo_t

extern "C" cublasStatus_t cublasCreate(cublasHandle_t *) asm("cublasCreate_v2");
extern "C" const char *cublasGetStatusName(cublasStatus_t);
extern "C" const char *cublasGetStatusString(cublasStatus_t);
V2(Destroy)
V2(GetVersion, int *)
V2(SetStream, cudaStream_t)
V2(GetStream, cudaStream_t *)
V2(SetPointerMode, cublasPointerMode_t)
V2(GetPointerMode, cublasPointerMode_t *)
V2(SetWorkspace, void *, size_t)
WITH_HANDLE(SetAtomicsMode, cublasAtomicsMode_t)
WITH_HANDLE(GetAtomicsMode, cublasAtomicsMode_t *)
WITH_HANDLE(SetMathMode, cublasMath_t)
WITH_HANDLE(GetMathMode, cublasMath_t *)
PLAIN(GetProperty, libraryPropertyType, int *)

PLAIN(SetVector, int, int, IN, OUT)
PLAIN(GetVector, int, int, IN, OUT)
PLAIN(SetVectorAsync, int, int, IN, OUT, cudaStream_t)
PLAIN(GetVectorAsync, int, int, IN, OUT, cudaStream_t)
PLAIN(SetMatrix, int, int, int, IN, OUT)
PLAIN(GetMatrix, int, int, int, IN, OUT)
PLAIN(SetMatrixAsync, int, int, int, IN, OUT, cudaStream_t)

V2(Sscal, int, FACTOR, OUT)
V2(Saxpy, int, FACTOR, IN, OUT)
V2(Daxpy, int, FACTOR, IN, OUT)
V2(Scopy, int, IN, OUT)
V2(Sswap, int, OUT, OUT)
V2(Sdot, int, IN, IN, void *)
V2(Ddot, int, IN, IN, void *)
V2(Sasum, int, IN, void *)
V2(Snrm2, int, IN, void *)
V2(Dnrm2, int, IN, void *)
V2(Isamax, int, IN, int *)
V2(Idamax, int, IN, int *)
V2(Isamin, int, IN, int *)
V2(Srot, int, OUT, OUT, FACTOR, FACTOR)
V2(Srotm, int, OUT, OUT, FACTOR)
V2(Srotg, float *, float *, float *, float *)
V2(Drotmg, double *, double *, double *, const double *, double *)
V2(Drotm, int, OUT, OUT, FACTOR)
RENAMED(Isamax_64, "Isamax_v2_64", int64_t, const void *, int64_t, int64_t *)
WITH_HANDLE(AxpyEx, int, FACTOR, cudaDataType, TYPED_IN, TYPED_OUT, cudaDataType)
WITH_HANDLE(ScalEx, int, FACTOR, cudaDataType, TYPED_OUT, cudaDataType)
WITH_HANDLE(DotEx, int, TYPED_IN, TYPED_IN, void *, cudaDataType, cudaDataType)
WITH_HANDLE(Nrm2Ex, int, TYPED_IN, void *, cudaDataType, cudaDataType)

V2(Sgemv, GEMV, IN, IN, FACTOR, OUT)
V2(Dgemv, GEMV, IN, IN, FACTOR, OUT)
WITH_HANDLE(SgemvBatched, GEMV, IN, IN, FACTOR, OUT, int)
WITH_HANDLE(SgemvStridedBatched, GEMV, IN, STRIDE, IN, STRIDE, FACTOR, OUT, STRIDE, int)
V2(Sger, int, int, FACTOR, IN, IN, OUT)

WITH_HANDLE(Sgeam, cublasOperation_t, GEMV, IN, FACTOR, IN, OUT)
V2(Sgemm, GEMM, IN, IN, FACTOR, OUT)
V2(Dgemm, GEMM, IN, IN, FACTOR, OUT)
WITH_HANDLE(Hgemm, GEMM, IN, IN, FACTOR, OUT)
RENAMED(Sgemm_64, "Sgemm_v2_64", cublasOperation_t, cublasOperation_t, int64_t, int64_t, int64_t, FACTOR, const void *,
        int64_t, const void *, int64_t, FACTOR, void *, int64_t)
WITH_HANDLE(SgemmBatched, GEMM, IN, IN, FACTOR, OUT, int)
WITH_HANDLE(SgemmStridedBatched, GEMM, IN, STRIDE, IN, STRIDE, FACTOR, OUT, STRIDE, int)
WITH_HANDLE(HgemmStridedBatched, GEMM, IN, STRIDE, IN, STRIDE, FACTOR, OUT, STRIDE, int)
WITH_HANDLE(SgemmEx, GEMM, TYPED_IN, TYPED_IN, FACTOR, TYPED_OUT)
WITH_HANDLE(GemmEx, GEMM, TYPED_IN, TYPED_IN, FACTOR, TYPED_OUT, HOW)
WITH_HANDLE(GemmBatchedEx, GEMM, TYPED_IN, TYPED_IN, FACTOR, TYPED_OUT, int, HOW)
WITH_HANDLE(GemmStridedBatchedEx, GEMM, TYPED_IN, STRIDE, TYPED_IN, STRIDE, FACTOR, TYPED_OUT, STRIDE, int, HOW)
#endif
