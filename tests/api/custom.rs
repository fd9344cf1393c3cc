//! Users' own kernels on their buffers.

use serde_json::{Value, json};

use crate::source::server;
use crate::support::reports::column;
use crate::support::{Client, Reply, Server, eventually, noise, on_gpu, require_gpu, tokens_file};

const SAXPY: &str = "__global__ void k(float *y, const float *x, float a, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
    if (i == 0) printf(\"n = %d\\n\", n);
}";

fn launch(client: &Client, source: &str, args: Value, mut more: Value) -> Reply {
    (more["source"], more["kernel"], more["args"]) = (json!(source), json!("k"), args);
    client.post("/kernels/custom", more)
}

fn floats(client: &Client, kind: &str, data: Value) -> String {
    client.create(json!({"kind": kind, "dtype": "f32", "data": data}))
}

#[track_caller]
fn assert_applied(run: &Value, updated: &[&str]) {
    assert_eq!(
        (&run["applied"], &run["updated"], &run["findings"]),
        (&json!(true), &json!(updated), &json!([])),
        "{run}"
    );
}

#[test]
#[cfg_attr(not(has_nvrtc), ignore = "needs NVRTC: set GPUMEM_TEST_NVRTC")]
fn a_kernel_updates_the_buffers_that_it_may_write_in_every_kind_of_memory() {
    let server = server(&[]);
    for (kind, other) in [("device", "pinned"), ("managed", "device"), ("pinned", "managed")] {
        let (y, x) = (floats(&server, kind, json!([1, 1, 1])), floats(&server, other, json!([1, 2, 3])));
        let run = launch(&server, SAXPY, json!([y, x, 2, 3]), json!({"block": 32, "repeat": 2})).ok();
        assert_applied(&run, &[&y]);
        assert_eq!((server.data(&y), server.data(&x)), (json!([5.0, 9.0, 13.0]), json!([1.0, 2.0, 3.0])));
        assert_eq!((&run["checked"], &run["output"]), (&json!("all"), &json!("n = 3\nn = 3\n")));
        assert_eq!(column(&run, "traffic", "line"), [3, 3]);
        assert_eq!((run["elapsed_us"].is_f64(), run["samples_us"][1].is_f64()), (on_gpu(), on_gpu()), "{run}");
        [y, x].iter().for_each(|id| server.remove(id));
    }
    assert_eq!(server.used_bytes(), 0);
}

#[test]
#[cfg_attr(not(has_nvrtc), ignore = "needs NVRTC: set GPUMEM_TEST_NVRTC")]
fn one_buffer_passed_twice_is_one_array_and_structs_and_variables_work() {
    let server = server(&[]);
    let source = "struct Span { int *data; int len; };
        __device__ int launches = 10; __constant__ int weights[4] = {100};
        __global__ void k(Span out, const int *in, int *unused, int *empty) {
            out.data[0] = in[0] + ++launches + weights[0] + weights[out.len];
            out.data[1] = unused == nullptr && in == out.data;
        }";
    let [a, empty] = [2, 0].map(|len| server.create(json!({"dtype": "i32", "len": len})));
    assert_applied(&launch(&server, source, json!([[a, 2], a, null, empty]), json!({"repeat": 2})).ok(), &[&a, &empty]);
    assert_eq!(server.data(&a), json!([223, 1]));
}

#[test]
#[cfg_attr(not(has_nvrtc), ignore = "needs NVRTC: set GPUMEM_TEST_NVRTC")]
fn a_kernel_with_a_mistake_changes_no_buffer_and_is_told_its_line() {
    let server = server(&[]);
    let [a, b] = [(); 2].map(|()| floats(&server, "device", json!([1, 2])));
    let integers = server.create(json!({"dtype": "i32", "len": 2}));
    for (body, second, block, kind, line) in [
        ("b[threadIdx.x] = 7;", json!(b), 3, "out_of_bounds", Some(3)),
        ("b[0] += threadIdx.x + 1;", json!(b), 2, "data_race", Some(3)),
        ("b[0] = 7;", json!(null), 1, "null_pointer", Some(3)),
        ("__shared__ volatile float s[2]; b[0] = s[1];", json!(b), 1, "uninitialized_read", Some(3)),
        ("b[0] = 7;", json!(integers), 1, "type_mismatch", None),
        ("b[0] = 7;", json!(b), 1025, "invalid_launch", None),
    ] {
        let source = format!("__global__ void k(float *a, float *b) {{\nif (threadIdx.x == 0) a[0] = 9;\n{body} }}");
        let run = launch(&server, &source, json!([a, second]), json!({"block": block})).ok();
        assert_eq!(
            (column(&run, "findings", "kind"), run["findings"][0]["line"].as_u64()),
            (vec![json!(kind)], line),
            "{run}"
        );
        assert_eq!((&run["applied"], &run["checked"]), (&json!(false), &json!("all")), "{run}");
        assert_eq!(run["error"].as_str(), (on_gpu() && kind == "null_pointer").then_some("CUDA_ERROR_ILLEGAL_ADDRESS"));
        assert_eq!((server.data(&a), server.data(&b)), (json!([1.0, 2.0]), json!([1.0, 2.0])));
    }
    server.kernel("scale", &a, json!({"factor": 2})).ok();
}

#[test]
#[cfg_attr(not(has_nvrtc), ignore = "needs NVRTC: set GPUMEM_TEST_NVRTC")]
fn a_write_through_a_const_pointer_is_not_kept() {
    let server = server(&[]);
    let a = floats(&server, "device", json!([1]));
    let run = launch(&server, "__global__ void k(const float *a) { *(float *)a = 5; }", json!([a]), json!({})).ok();
    assert_applied(&run, &[]);
    assert!(run["notes"][0].as_str().unwrap().contains("const pointer"), "{run}");
    assert_eq!(server.data(&a), json!([1.0]));
}

#[test]
#[cfg_attr(not(has_nvrtc), ignore = "needs NVRTC: set GPUMEM_TEST_NVRTC")]
fn only_results_that_were_wholly_checked_are_applied() {
    let server = server(&["--emulator-instructions", "50"]);
    let [y, x] = [(); 2].map(|()| floats(&server, "device", json!(vec![1; 1000])));
    let run = |source| launch(&server, source, json!([y, x, 2, 1000]), json!({"grid": 4, "block": 256})).ok();
    // Only the emulator checks a `printf`.
    let printing = run(SAXPY);
    assert_eq!((&printing["applied"], &printing["checked"]), (&json!(false), &json!("part")), "{printing}");
    assert!(printing["notes"].to_string().contains("--emulator-instructions"));
    let silent = run(&SAXPY.replace("i == 0", "false"));
    assert_eq!((&silent["applied"], silent["checked_on"] == "gpu"), (&json!(on_gpu()), on_gpu()), "{silent}");
    assert_eq!(server.data(&y), json!(vec![if on_gpu() { 3.0 } else { 1.0 }; 1000]));
}

#[test]
#[cfg_attr(not(has_nvrtc), ignore = "needs NVRTC: set GPUMEM_TEST_NVRTC")]
fn a_buffer_that_was_written_meanwhile_keeps_that_and_no_other_changes() {
    let server = server(&[]);
    let [a, b] = [(); 2].map(|()| floats(&server, "device", json!([1])));
    let source = "__global__ void k(float *a, volatile float *b) { *a = 9; for (int i = 0; i < 100000; i++) *b = i; }";
    let client: &Client = &server;
    let run = std::thread::scope(|scope| {
        let running = scope.spawn(|| launch(client, source, json!([a, b]), json!({})).ok());
        while !running.is_finished() {
            client.kernel("fill", &b, json!({"value": 4})).ok();
        }
        running.join().unwrap()
    });
    assert!(run["applied"] == false && run["notes"].to_string().contains(&format!("`{b}` was written")), "{run}");
    assert_eq!((server.data(&a), server.data(&b)), (json!([1.0]), json!([4.0])));
}

#[test]
#[cfg_attr(not(has_nvrtc), ignore = "needs NVRTC: set GPUMEM_TEST_NVRTC")]
fn a_buffer_needs_room_for_just_one_copy() {
    const BYTES: usize = 17 << 20;
    let server = server(&["--max-memory", "34MiB"]);
    let source = "__global__ void k(unsigned char *a, int last) { a[last] += 1; }";
    for kind in ["device", "managed", "pinned"] {
        let mut bytes = noise(1, BYTES);
        let raw = server.header("content-type", "application/octet-stream");
        let a = raw.send("POST", &format!("/buffers?dtype=u8&kind={kind}"), &bytes).id();
        for _ in 0..2 {
            assert_applied(&launch(&server, source, json!([a, BYTES - 1]), json!({})).ok(), &[&a]);
        }
        bytes[BYTES - 1] = bytes[BYTES - 1].wrapping_add(2);
        assert!(server.get(&format!("/buffers/{a}/data")).bytes == bytes, "{kind}");
        let crowd = server.create(json!({"dtype": "u8", "len": 1}));
        launch(&server, source, json!([a, 0]), json!({})).problem(507, "over_budget", &["--max-memory"]);
        [a, crowd].iter().for_each(|id| server.remove(id));
    }
    eventually("the copies are freed", || server.used_bytes() == 0);
}

#[test]
#[cfg_attr(not(has_gpu), ignore = "needs a GPU")]
fn a_large_device_buffer_is_checked_on_the_gpu() {
    require_gpu();
    let (server, len) = (server(&[]), (1_u64 << 28) + 3);
    let [y, x] = [1, 2].map(|fill| server.create(json!({"dtype": "f32", "len": len, "fill": fill})));
    let run = launch(&server, SAXPY, json!([y, x, 2, len]), json!({"grid": len.div_ceil(256), "block": 256})).ok();
    assert_applied(&run, &[&y]);
    assert_eq!([&run["checked"], &run["checked_on"]], ["all", "gpu"], "{run}");
    let wrong =
        launch(&server, SAXPY, json!([y, x, 2, len + 1]), json!({"grid": len.div_ceil(256), "block": 256})).ok();
    let finding = &wrong["findings"][0];
    assert!(wrong["applied"] == false && finding["kind"] == "out_of_bounds" && finding["line"] == 3, "{wrong}");
    let stats = server.get(&format!("/buffers/{y}/stats")).ok();
    assert_eq!((&stats["min"], &stats["max"]), (&json!(5.0), &json!(5.0)));
    eventually("the copies and shadows are freed", || server.used_bytes() == 8 * len);
}

#[test]
#[cfg_attr(not(has_gpu), ignore = "needs a GPU")]
fn with_no_budget_for_shadows_only_bounds_are_checked() {
    require_gpu();
    // The buffer, the runner's copy and one more fit.
    let (server, len) = (server(&["--max-memory", "3136MiB"]), 1_u64 << 28);
    let a = server.create(json!({"dtype": "f32", "len": len, "fill": 1}));
    let source = "__global__ void k(float *a) { float &own = a[blockIdx.x * 256 + threadIdx.x]; for (int i = 0; i < 99; i++) own = sqrtf(own + i); }";
    let run = |blocks: u64| launch(&server, source, json!([a]), json!({"grid": blocks, "block": 256})).ok();
    let right = run(len / 256);
    assert!(right["checked"] == "part" && right["applied"] == false && right["outcome"] == "ok", "{right}");
    assert!(right["notes"].to_string().contains("only bounds were checked"), "{right}");
    assert_eq!(column(&run(len / 256 + 1), "findings", "kind"), ["out_of_bounds"]);
}

#[test]
#[cfg_attr(not(has_nvrtc), ignore = "needs NVRTC: set GPUMEM_TEST_NVRTC")]
fn a_bad_request_names_its_cause() {
    let tokens = tokens_file("one:first\ntwo:second\n");
    let server = server(&["--token-file", tokens.path().to_str().unwrap()]);
    let (client, theirs) = (server.token("first"), floats(&server.token("second"), "device", json!([1])));
    let (a, heap) = (floats(&client, "device", json!([1])), floats(&client, "heap", json!([1])));
    for (args, more, status, code, word) in [
        (json!([a, theirs, 1, 1]), json!({}), 404, "unknown_buffer", theirs.as_str()),
        (json!([a, heap, 1, 1]), json!({}), 409, "unsupported", "heap"),
        (json!([a, a, 1]), json!({}), 422, "invalid_value", "takes 4"),
        (json!([a, 1, a, 1]), json!({}), 422, "invalid_value", "args[1]"),
        (json!([a, a, 1, 0.5]), json!({}), 422, "invalid_value", "args[3]"),
        (json!([a, format!("{a}+4"), 1, 1]), json!({}), 422, "invalid_value", "passed whole"),
        (json!([a, a, 1, 1]), json!({"repeat": 0}), 422, "invalid_value", "1 to 1000"),
        (json!([a, a, 1, 1]), json!({"options": ["-I/etc"]}), 422, "invalid_value", "options[0]"),
    ] {
        launch(&client, SAXPY, args, more).problem(status, code, &[word]);
    }
    launch(&client, "__global__ void k() { oops; }", json!([]), json!({})).problem(422, "compile_error", &["oops"]);
    launch(&client, "__global__ void other() {}", json!([]), json!({})).problem(422, "invalid_value", &["`kernel`"]);
    assert_eq!((client.data(&a), client.used_bytes()), (json!([1.0]), 12));
}

#[test]
fn it_is_off_by_default() {
    launch(&Server::start(), SAXPY, json!([]), json!({})).problem(
        403,
        "source_not_allowed",
        &["--allow-kernel-source"],
    );
}

#[test]
#[cfg_attr(not(has_nvrtc), ignore = "needs NVRTC: set GPUMEM_TEST_NVRTC")]
fn other_numbers_than_a_buffer_holds_are_a_finding_unless_that_is_an_idiom() {
    let server = server(&[]);
    for (parameter, dtype, severity) in [
        ("double *a", "f32", Some("error")),
        ("const float4 *a", "f64", Some("warning")),
        ("float (*a)[2]", "i32", Some("warning")),
        ("const float (*a)[2][2]", "f32", None),
        ("volatile float2 *a", "f32", None),
        ("uint4 *a", "f16", None),
        ("unsigned short *a", "bf16", None),
        ("char *a", "f64", None),
        ("void *a", "f32", None),
    ] {
        let a = server.create(json!({"dtype": dtype, "len": 16}));
        let run = launch(&server, &format!("__global__ void k(int, {parameter}) {{}}"), json!([0, a]), json!({})).ok();
        assert_eq!(run["findings"][0]["severity"].as_str(), severity, "{parameter}: {run}");
        assert!(run["findings"][0]["message"].as_str().is_none_or(|text| text.starts_with("`args[1]`")));
        assert_eq!(run["applied"], severity != Some("error"));
    }
}

#[test]
#[cfg_attr(not(has_nvrtc), ignore = "needs NVRTC: set GPUMEM_TEST_NVRTC")]
fn undefined_results_are_refused_and_padding_is_not() {
    let server = server(&[]);
    let a = server.create(json!({"dtype": "f32", "len": 128}));
    let types = "struct Pair { float x, y; }; struct Padded { char c; double d; };";
    for (parameter, element, first, is_wrong) in [
        ("float2", "float2", "if (t) s[t] = {1, 2};", true),
        ("Pair", "Pair", "if (t < 8) s[t] = {1, 2};", true),
        ("Pair", "Pair", "s[t] = {1, 2};", false),
        ("Padded", "Padded", "s[t].c = 1; s[t].d = 2;", false),
        ("unsigned char", "Padded", "s[t].c = 1; s[t].d = 2;", false),
    ] {
        let source = format!(
            "{types} __global__ void k({parameter} *a) {{ __shared__ {element} s[32]; int t = threadIdx.x;
            {first} __syncthreads(); (({element} *)a)[t] = s[31 - t]; }}"
        );
        let run = launch(&server, &source, json!([a]), json!({"block": 32})).ok();
        assert_eq!(
            column(&run, "findings", "kind"),
            Vec::from_iter(is_wrong.then_some("uninitialized_read")),
            "{source}"
        );
        assert_eq!(run["applied"], !is_wrong);
    }
}

#[test]
#[cfg_attr(not(has_nvrtc), ignore = "needs NVRTC: set GPUMEM_TEST_NVRTC")]
fn a_launch_that_is_cut_short_is_not_blamed_for_what_it_would_overwrite() {
    let server = server(&["--emulator-instructions", "1000"]);
    let source = "__global__ void k(volatile float *a) { __shared__ volatile float s[1];
        a[0] = s[0]; for (int i = 0; i < 9999; i++) a[1] = i; a[0] = 1; }";
    let run = launch(&server, source, json!([floats(&server, "device", json!([0, 0]))]), json!({})).ok();
    assert!(!column(&run, "findings", "severity").contains(&json!("error")), "{run}");
    assert_eq!((&run["checked"], &run["applied"]), (&json!("part"), &json!(false)));
}
