// What pasted device code usually wants from math.h, float.h and limits.h.
#pragma once
#define M_PI 3.14159265358979323846
#define M_E 2.71828182845904523536
#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fffffff)
#define FLT_MAX 3.402823466e+38f
#define FLT_MIN 1.175494351e-38f
#define FLT_EPSILON 1.192092896e-07f
#define DBL_MAX 1.7976931348623157e+308
#define DBL_MIN 2.2250738585072014e-308
#define DBL_EPSILON 2.2204460492503131e-16
#define INT_MAX 2147483647
#define INT_MIN (-INT_MAX - 1)
#define UINT_MAX 4294967295u
namespace std {
using ::abs; using ::fabs; using ::sqrt; using ::pow; using ::exp; using ::log; using ::sin; using ::cos; using ::tan;
using ::tanh; using ::floor; using ::ceil; using ::fmin; using ::fmax; using ::isnan; using ::isinf;
}
