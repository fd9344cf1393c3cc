# An ordinary project, which knows nothing of gpumem: a static library with separately compiled kernels, a shared one
# with C and OpenMP in it, and tests.
cmake_minimum_required(VERSION 3.18)
set(CMAKE_CUDA_ARCHITECTURES 75 80 90)
project(sums LANGUAGES C CXX CUDA)

find_package(CUDAToolkit REQUIRED)
find_package(GTest REQUIRED)
find_package(OpenMP REQUIRED)
include_directories(include)

add_library(kernels STATIC src/sum.cu src/steps.cu)
set_target_properties(kernels PROPERTIES CUDA_SEPARABLE_COMPILATION ON CUDA_RESOLVE_DEVICE_SYMBOLS ON)

add_library(transfers SHARED src/upload.cpp src/count.c)
target_link_libraries(transfers PUBLIC CUDA::cudart PRIVATE OpenMP::OpenMP_CXX)

add_executable(sums_test test/sums_test.cpp)
target_link_libraries(sums_test kernels transfers GTest::gtest_main)

enable_testing()
include(GoogleTest)
gtest_discover_tests(sums_test DISCOVERY_TIMEOUT 60)
