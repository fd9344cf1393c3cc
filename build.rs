//! Folders are embedded whole, and rustc does not notice a file being added to one.

fn main() {
    println!("cargo::rerun-if-changed=experiments");
    println!("cargo::rerun-if-changed=web");
}
