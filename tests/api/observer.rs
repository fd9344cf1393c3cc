//! The runner that takes a program to the GPU, with a stand-in for the program's library and the test as its server.
//! With no GPU, nothing else starts one.

use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::command;

/// It calls what the real library's shim calls.
const STAND_IN: &str = r#"
    #include <stdio.h>
    int gpumem_reserve(int pool, size_t bytes);
    void gpumem_release(int pool, size_t bytes);
    void gpumem_note_failure(void);
    int main(void) {
        printf("%d", gpumem_reserve(1, 8 << 20));
        printf("%d", gpumem_reserve(0, 4));
        gpumem_note_failure();
        gpumem_note_failure();
        gpumem_release(1, 8 << 20);
        printf(" %d%d", fopen("/proc/meminfo", "r") != NULL, fopen("/proc/version", "r") != NULL);
        return 5;
    }"#;

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn a_program_on_the_real_runtime_is_confined_and_asks_for_its_memory() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("stand-in.c"), STAND_IN).unwrap();
    let built = Command::new("gcc").args(["-shared", "-fPIC", "stand-in.c"]).current_dir(&folder).status();
    assert!(built.unwrap().success());
    let library = std::fs::read(folder.path().join("a.out")).unwrap();

    let (mut channel, theirs) = UnixStream::pair().unwrap();
    let runner = command()
        .args(["runner", "--role=observer", "--sandbox=on"])
        .current_dir(&folder)
        .stdin(OwnedFd::from(theirs))
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    assert_eq!(receive(&mut channel), "Ready");
    let job = json!({"Observe": {"files": [["main.cu", 0]], "stdin_bytes": 0, "args": [], "data_bytes": 1 << 30}});
    let needs = json!({"host": 0, "pinned": 0, "device": 0, "managed": 0});
    let emulator = json!({"threads": 1, "memory_bytes": 0});
    send(&mut channel, json!({"job": job, "needs": needs, "other_managed_bytes": 0, "emulator": emulator}), &library);
    assert_eq!(receive(&mut channel), "Loading");
    assert_eq!(receive(&mut channel), json!({"Reserve": ["managed", 8 << 20]}));
    send(&mut channel, json!(true), &[]);
    assert_eq!(receive(&mut channel), json!({"Reserve": ["device", 1 << 20]}));
    send(&mut channel, json!(false), &[]);
    assert_eq!(receive(&mut channel), "CallFailed");
    assert_eq!(receive(&mut channel), json!({"Release": "managed"}));
    let output = runner.wait_with_output().unwrap();
    assert_eq!((String::from_utf8(output.stdout).unwrap().as_str(), output.status.code()), ("10 10", Some(5)));
}

fn send(channel: &mut UnixStream, message: Value, binary: &[u8]) {
    let json = message.to_string();
    let header = [json.len(), binary.len()].map(|length| (length as u32).to_le_bytes());
    channel.write_all(&[header.as_flattened(), json.as_bytes(), binary].concat()).unwrap();
}

fn receive(channel: &mut UnixStream) -> Value {
    let mut header = [[0; 4]; 2];
    channel.read_exact(header.as_flattened_mut()).unwrap();
    let mut json = vec![0; u32::from_le_bytes(header[0]) as usize];
    channel.read_exact(&mut json).unwrap();
    serde_json::from_slice(&json).unwrap()
}
