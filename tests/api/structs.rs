//! Structs and vectors that users' kernels take by value. The exported program shows each field's type and offset.

use serde_json::json;

use crate::scenarios::blame;
use crate::source::{A, send, server, text};
use crate::support::reports::reads;

const TYPES: &str = "
struct Span { const float *__restrict__ data; int len; float by; };
struct Base { bool on; };
enum class Level : unsigned char { Loud = 200 };
enum Sign { Minus = -1 };
class Odd : Base {
    alignas(8) short gap;
    struct { double wide; char narrow; } inner;
    char after;
    Level level;
    Sign sign;
    static const int shared = 1;
  public:
    __device__ Odd(int) {}
};
struct Grid { short cells[2][2]; int2 corners[2]; void *any[1]; };
struct __attribute__((packed)) Packed { char tag; int value; };
struct Empty {};
struct Either { char tag; union { float f; int i; }; };
struct Bits { unsigned low : 3, high : 5; };
struct Huge { char bytes[2000]; };
template <class T> __global__ void take(int, T) {}
extern \"C\" __global__ void plain(int, const uchar4 v) {}
";

#[test]
#[cfg_attr(not(has_nvrtc), ignore = "needs NVRTC: set GPUMEM_TEST_NVRTC")]
fn fields_get_the_compilers_types_and_offsets() {
    let cases = [
        ("take<float2>", "[1, 2]", "<8>().at<float>(0, 1.0f).at<float>(4, 2.0f)"),
        ("take<dim3>", "{x: 1, y: 2, z: 3}", "<12>().at<unsigned>(0, 1).at<unsigned>(4, 2).at<unsigned>(8, 3)"),
        ("take<Span>", "[a+4, 3, 0.5]", "<16>().at<void *>(0, a + 1).at<int>(8, 3).at<float>(12, 0.5f)"),
        (
            "take<Odd>",
            "{on: true, gap: 2, inner: [3, -4], after: 5, level: 200, sign: -1}",
            "<40>().at<unsigned char>(0, 1).at<short>(8, 2).at<double>(16, 3.0).at<signed char>(24, -4)\
             .at<signed char>(32, 5).at<unsigned char>(33, 200).at<int>(36, -1)",
        ),
        (
            "take<Grid>",
            "[[[1, 2], [3, 4]], [{x: 5, y: 6}, 7, 8], null]",
            "<32>().at<short>(0, 1).at<short>(2, 2).at<short>(4, 3).at<short>(6, 4)\
             .at<int>(8, 5).at<int>(12, 6).at<int>(16, 7).at<int>(20, 8).at<void *>(24, nullptr)",
        ),
        ("take<Packed>", "[1, 2]", "<5>().at<signed char>(0, 1).at<int>(1, 2)"),
        ("take<Empty>", "[]", "<1>())"),
        (
            "take<Either>",
            "[{dtype: i8, value: 1}, {dtype: f32, value: 2}]",
            "<8>().at<signed char>(0, 1).at<float>(4, 2.0f)",
        ),
        ("plain", "[1, 2, 3, 255]", ".at<unsigned char>(3, 255)"),
    ];
    let launches = cases.map(|(kernel, fields, _)| format!("launch kernel: {kernel}, args: [0, {fields}]"));
    let scenario = text(TYPES, &format!("{A}; {}", launches.join("; ")));
    let program = server(&[]).send("POST", "/scenarios/cuda", scenario).text();
    for (.., expected) in cases {
        assert!(program.contains(expected), "{expected}\n{program}");
    }
}

#[test]
#[cfg_attr(not(has_nvrtc), ignore = "needs NVRTC: set GPUMEM_TEST_NVRTC")]
fn wrong_fields_are_refused_with_what_to_write() {
    let server = server(&[]);
    for (of, fields, words) in [
        ("Span", "a", &["`steps[1].args[1]`", "3 fields [data: pointer, len: i32, by: f32]", "not a list"][..]),
        ("Span", "[a, 1]", &["this has 2"]),
        ("Span", "[1, 1, 1]", &["`steps[1].args[1][0]`", "a pointer"]),
        ("Span", "[a, 0.5, 1]", &["`steps[1].args[1][1]`"]),
        ("Span", "[a, 1, {dtype: f64, value: 1}]", &["f32", "f64"]),
        ("Span", "[b, 1, 1]", &["`b`"]),
        ("Span", "{data: a, by: 1, len: 1}", &["`steps[1].args[1].by`", "where `len` does"]),
        ("Grid", "[]", &["cells[1][0]: i16", "corners[1].y: i32"]),
        ("Either", "[1, 2]", &["a union", "{dtype: f32, value: 2}", "no dtype"]),
        ("Bits", "[{dtype: u8, value: 1}]", &["4 bytes", "a bit-field", "come to 1 bytes"]),
        ("Huge", "[1]", &["over 1024 fields"]),
    ] {
        let steps = format!("{A}; launch kernel: take<{of}>, args: [0, {fields}]");
        send(&server, TYPES, &steps).problem(422, "invalid_value", words);
    }
    let deep = (0..20).fold(json!(1), |inner, _| json!([inner]));
    let scenario = json!({"source": TYPES, "steps": [{"op": "launch", "kernel": "plain", "args": [0, deep]}]});
    server.post("/scenarios", scenario).problem(422, "invalid_value", &["nested over 16"]);
}

#[test]
#[cfg_attr(not(has_nvrtc), ignore = "needs NVRTC: set GPUMEM_TEST_NVRTC")]
fn a_kernel_gets_the_fields_and_their_pointers_count_as_passed() {
    let server = server(&[]);
    let source = "struct Out { char tag; float *to; };\n\
                  __global__ void k(char c, float4 v, Out out) { out.to[0] = v.x + c; out.to[1] = v.w + out.tag; }";
    let launch = "launch kernel: k, args: [10, [1, 2, 3, 4], [20, a]]";
    let report = send(&server, source, &format!("{A}; {launch}; sync; read from: a, len: 2")).ok();
    assert_eq!(blame(&report), "");
    assert_eq!(reads(&report), json!([[11.0, 24.0]]));
    let report = send(&server, source, &format!("{A}; {launch}; read from: a, len: 2")).ok();
    assert_eq!(blame(&report), "missing_sync@2");
}
