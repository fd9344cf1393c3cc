//! The emulator's threads change how soon a report comes, and nothing in it.

use serde_json::{Value, json};

use crate::support::reports::column;
use crate::support::{Server, nvcc};

const LAUNCHES: &str = include_str!("../fixtures/threads.cu");

fn server(threads: &str, flags: &[&str]) -> Server {
    Server::with(&[&["--allow-programs", "--nvcc", &nvcc(), "--threads", threads], flags].concat())
}

fn run(server: &Server, source: &str, argument: &str) -> Value {
    server.post("/programs?predict=true", json!({"source": source, "args": [argument]})).ok()
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn findings_output_and_traffic_are_the_same_on_any_number_of_threads() {
    let servers = ["1", "2", "7"].map(|threads| server(threads, &["--emulator-instructions", "2000000"]));
    let cases: [(&str, &[&str]); 6] = [
        ("clean", &[]),
        ("rounding", &[]),
        ("printf", &[]),
        ("race", &["data_race"]),
        ("overrun", &["out_of_bounds"]),
        ("triangle", &["out_of_bounds"]),
    ];
    let outputs = cases.map(|(case, kinds)| {
        let [one, others @ ..] = servers.each_ref().map(|server| run(server, LAUNCHES, case));
        assert_eq!(column(&one, "findings", "kind"), kinds, "{case}: {one}");
        assert_eq!(one["exit_code"], if case == "triangle" { json!(null) } else { json!(0) }, "{case}: {one}");
        for (other, field) in others.iter().flat_map(|it| ["findings", "stdout", "traffic", "notes"].map(|at| (it, at)))
        {
            assert_eq!(other[field], one[field], "{case}");
        }
        one["stdout"].clone()
    });
    assert_eq!(outputs[0], outputs[1], "the host's rounding mode does not reach a kernel");
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn a_launch_on_an_array_that_takes_most_of_the_memory_keeps_its_findings() {
    let source = r#"
        __global__ void fill(int4 *a) { int i = blockIdx.x * 256 + threadIdx.x; a[i] = {i, 1, 2, 3}; }
        __global__ void change(int4 *a, bool is_dense) {
            int i = blockIdx.x * 256 + threadIdx.x;
            a[i].x = -i;
            if (is_dense) a[i].y = a[i].z = a[i].w = i;
            if (i == 0) a[-1].x = 0;
        }
        int main(int, char **argv) {
            int4 *a;
            cudaMalloc(&a, 160 << 20);
            fill<<<160 << 8, 256>>>(a);
            change<<<160 << 8, 256>>>(a, *argv[1] == 'd');
            cudaDeviceSynchronize();
            cudaFree(a);
        }"#;
    let server = server("2", &["--program-memory", "256MiB"]);
    for (stores, checked) in [("dense", "all"), ("strided", "part")] {
        let report = run(&server, source, stores);
        assert_eq!(column(&report, "findings", "kind"), ["out_of_bounds"], "{report}");
        assert_eq!(json!([report["checked"], report["signal"]]), json!([checked, null]), "{report}");
    }
}
