//! Follows the program's memory, finds its mistakes with the rules, and decides which line is to blame for each.

pub mod blame;
pub mod consequences;
pub mod crashes;
pub mod frames;
pub mod host_access;
pub mod host_heap;
pub mod kernel_memory;
pub mod kernel_mistakes;
pub mod leaks;
pub mod lints;
pub mod memory;
pub mod nulls;
pub mod order;
pub mod origins;
pub mod places;
pub mod tell;
pub mod undefined_on_host;
