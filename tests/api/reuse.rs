//! Runners that serve one scenario after another, and what none of those may see of the last.

use serde_json::{Value, json};

use crate::scenarios::yaml;
use crate::support::reports::{column, reads};
use crate::support::{Server, eventually, require_gpu};

const SECRET: u32 = 0x5ec2e7;

fn run(server: &Server, steps: &str) -> Value {
    let report = server.send("POST", "/scenarios", yaml(steps)).ok();
    assert_eq!(report["evidence"], "observed");
    report
}

#[test]
#[cfg_attr(not(has_gpu), ignore = "needs a GPU: set GPUMEM_TEST_BACKEND=cuda")]
fn a_scenario_sees_no_data_and_no_state_of_the_one_before() {
    require_gpu();
    let server = Server::start();
    let allocate = |space| {
        format!("alloc name: a, space: {space}, dtype: u32, len: 256; alloc name: h, space: host, dtype: u32, len: 256")
    };
    for space in ["device", "managed", "pinned"] {
        // It frees nothing, and leaves its memory registered and bound.
        let keeper = format!(
            "{}; launch kernel: fill, buffer: a, value: {SECRET}; bind symbol: multiplier, value: a; sync; \
             copy to: h, from: a; register pointer: h; read from: h, len: 1",
            allocate(space)
        );
        let first = run(&server, &keeper);
        assert_eq!((reads(&first), &first["findings"]), (json!([[SECRET]]), &json!([])));
        // A runner that a busy driver keeps from clearing itself in time is replaced.
        eventually("one runner serves three runs, and is kept", || {
            let runners = server.children();
            for _ in 0..3 {
                assert_eq!(run(&server, &keeper), first);
            }
            server.used_bytes() == 0 && server.children().iter().all(|pid| runners.contains(pid))
        });

        let snooper = run(&server, &format!("{}; copy to: h, from: a; read from: h", allocate(space)));
        assert!(!reads(&snooper)[0].as_array().unwrap().contains(&json!(SECRET)), "data leaked in {space} memory");
        // Its runner is thrown away, and keeps its charge until it is reaped.
        eventually("the snooper's memory is released", || server.used_bytes() == 0);
    }
    let unbound = "alloc name: a, space: managed, dtype: u32, len: 1; write to: a, fill: 1; \
                   launch kernel: multiply, buffer: a, symbol: multiplier; sync";
    assert_eq!(column(&run(&server, unbound), "steps", "status")[3], "CUDA_ERROR_ILLEGAL_ADDRESS");
}
