// Stands in front of glibc's <bits/mathcalls.h>, so that a toolkit works with a glibc that is newer than itself.
//
// C23 adopted some of CUDA's functions: glibc has sinpi and cospi since 2.41, and rsqrt since 2.42. It declares them
// `noexcept` and an earlier toolkit does not, which is an error in every .cu file. nvcc always brings in the toolkit's
// declarations, so glibc's are given other names here. There is no include guard, since <math.h> reads this file once
// for each floating-point type.
#ifdef __CUDACC__

// With parameters, so that the bare names, from which glibc pastes others together, stay as they are.
#define rsqrt(x) __gpumem_rsqrt(x)
#define rsqrtf(x) __gpumem_rsqrtf(x)
#define sinpi(x) __gpumem_sinpi(x)
#define sinpif(x) __gpumem_sinpif(x)
#define cospi(x) __gpumem_cospi(x)
#define cospif(x) __gpumem_cospif(x)

#include_next <bits/mathcalls.h>

#undef rsqrt
#undef rsqrtf
#undef sinpi
#undef sinpif
#undef cospi
#undef cospif

#else
#include_next <bits/mathcalls.h>
#endif
