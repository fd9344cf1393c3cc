//! Mistakes that break no rule of CUDA's, and that only a scenario's names, dtypes and contents give away.

pub mod leaks;
pub mod repointing;
pub mod short_copies;
